//! The control loop, free of I/O.
