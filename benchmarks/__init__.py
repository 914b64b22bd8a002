"""Speed beside other toolkits; `docs/speed.md` has the method and the figures."""
