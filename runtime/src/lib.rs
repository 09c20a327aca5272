//! Internal to Warploom: loads and launches PTX through the CUDA driver.
