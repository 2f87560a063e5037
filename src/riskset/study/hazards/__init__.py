"""The steps that give hazard ratios: exposure groups, risk factors and progression."""
