"""From raw results to rows, findings, figures and comparisons. Needs no device."""
