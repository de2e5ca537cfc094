package supervise

// monotonicClock is CLOCK_MONOTONIC, which package unix lacks for NetBSD.
const monotonicClock = 3
