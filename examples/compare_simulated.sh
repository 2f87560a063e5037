#!/bin/sh
# The whole comparison of Steele et al. 2018, on a simulated table of the same shape.
set -e
mkdir -p results
python -c "
import riskset as rs
rs.simulate.wide_cohort(${PATIENTS:-82000}).write_parquet('results/wide.parquet')"

riskset compare results/wide.parquet --time time --event event --horizon 1826 \
    --exclude true_risk --models paper --out results/wide \
    --named "age,sex,smoking,$(seq -s, -f 'lab_%03g' 0 5),$(seq -s, -f 'code_%03g' 0 17)"
