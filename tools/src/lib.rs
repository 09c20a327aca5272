//! The warploom and warploom-opt commands.
