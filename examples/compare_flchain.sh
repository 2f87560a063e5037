#!/bin/sh
# The same comparison on flchain, a public cohort of 7,874 people from R's survival package:
#   Rscript -e 'write.csv(survival::flchain, "flchain.csv", row.names = FALSE)'
# Its column "chapter" is the cause of death, and would give the outcome away.
set -e
riskset compare "${1:-flchain.csv}" --time futime --event death --horizon 1826 \
    --exclude chapter --models paper --named age,sex,creatinine --out results/flchain
