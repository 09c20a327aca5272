//! What the choice of a kernel knows about a GPU.

use warploom_dialect::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub target: Target,
    /// Streaming multiprocessors.
    pub sms: u32,
    pub l2_bytes: u64,
    /// The peak rate of its memory, in GB/s.
    pub memory_rate: u32,
}

impl Device {
    /// A well-known GPU of this target, for choosing without one.
    pub fn nominal(target: Target) -> Self {
        let (sms, l2_mib, memory_rate) = match target.capability {
            75 => (40, 4, 320),     // T4
            80 => (108, 40, 2039),  // A100
            86 => (84, 6, 696),     // A40
            89 => (142, 96, 864),   // L40S
            90 => (132, 50, 3352),  // H100 SXM
            110 => (20, 32, 273),   // Jetson AGX Thor
            120 => (170, 96, 1792), // RTX 5090
            121 => (48, 24, 273),   // GB10
            _ => (148, 126, 7700),  // B200
        };
        Self { target, sms, l2_bytes: l2_mib << 20, memory_rate }
    }
}
