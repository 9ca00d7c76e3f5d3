"""Bearer tokens that renew themselves, and the ways to sign in for one."""
