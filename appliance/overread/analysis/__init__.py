"""The read model: figures, verdicts and the evidence behind them, and what a cohort holds."""
