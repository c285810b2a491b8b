"""The replay protocol: a log is played on one clock, and a policy is asked before it is told what came next."""
