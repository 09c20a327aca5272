//! Single kernels.

use warploom_lowering::launch::{Argument, LaunchDescription};
use warploom_runtime::{DeviceArgument, Timer};

use crate::gpu_for;

/// Thread `i` of the grid adds `amount` to word `i`. The sum travels through the far end of 60 KiB of shared memory and
/// through the block's scratch memory.
const ADD: &str = "
.version 6.3
.target sm_75
.address_size 64
.extern .shared .align 16 .b8 smem[];
.visible .entry add(.param .u64 words, .param .u32 amount, .param .u64 scratch, .param .u64 profile)
{
    .reg .u32 %tid_x, %block, %index, %slot, %value, %amount;
    .reg .u64 %word, %spare;
    mov.u32 %tid_x, %tid.x;
    mov.u32 %block, %ctaid.x;
    mad.lo.u32 %index, %block, 32, %tid_x;
    ld.param.u64 %word, [words];
    ld.param.u64 %spare, [scratch];
    ld.param.u32 %amount, [amount];
    mad.wide.u32 %word, %index, 4, %word;
    mad.wide.u32 %spare, %index, 4, %spare;
    mov.u32 %slot, smem;
    mad.lo.u32 %slot, %tid_x, 4, %slot;
    ld.global.u32 %value, [%word];
    add.u32 %value, %value, %amount;
    st.volatile.shared.u32 [%slot+61312], %value;
    ld.volatile.shared.u32 %value, [%slot+61312];
    st.volatile.global.u32 [%spare], %value;
    ld.volatile.global.u32 %value, [%spare];
    st.global.u32 [%word], %value;
    ret;
}
";

fn description(num_ctas: u32) -> LaunchDescription {
    LaunchDescription {
        name: "add".into(),
        num_warps: 1,
        num_ctas,
        shared: 60 * 1024,
        global_scratch_size: 128,
        global_scratch_align: 128,
        ..LaunchDescription::default()
    }
}

fn bytes(words: impl Iterator<Item = u32>) -> Vec<u8> {
    words.flat_map(u32::to_le_bytes).collect()
}

#[test]
fn launches_on_host_arguments() {
    let Some((gpu, _alone)) = gpu_for("launches_on_host_arguments") else { return };
    let cluster_sizes: &[u32] = if gpu.capability() >= 90 { &[1, 2] } else { &[1] };
    for &num_ctas in cluster_sizes {
        let mut words = bytes(0..128);
        let kernel = gpu.load(ADD, &description(num_ctas)).unwrap();
        let arguments = &mut [Argument::Buffer(&mut words), Argument::Scalar(&[7, 0, 0, 0])];
        kernel.run([4 / num_ctas, 1, 1], arguments).unwrap();
        assert_eq!(words, bytes(7..135));
    }
}

#[test]
fn timing_replays_every_launch() {
    let Some((gpu, _alone)) = gpu_for("timing_replays_every_launch") else { return };
    let kernel = gpu.load(ADD, &description(1)).unwrap();
    let mut words = bytes(0..32);
    let buffer = gpu.upload(&words).unwrap();
    let launch = kernel.bind([1, 1, 1], &[DeviceArgument::Buffer(&buffer), DeviceArgument::Scalar(&[1, 0, 0, 0])]);
    assert!(!Timer::new(&gpu).unwrap().median(&[launch.unwrap()]).unwrap().is_zero());
    buffer.read(0, &mut words).unwrap();
    // One launch to warm up, then nine replays of two rounds.
    assert_eq!(words, bytes(19..51));
}

#[test]
fn refusals_name_their_cause() {
    let Some((gpu, _alone)) = gpu_for("refusals_name_their_cause") else { return };
    let refusal = |ptx: &str, description| gpu.load(ptx, &description).unwrap_err().to_string();
    assert!(refusal(&ADD.replace("add.u32", "frob.u32"), description(1)).contains("frob"));
    assert!(refusal(&ADD.replace("sm_75", "sm_990"), description(1)).contains("is for sm_990"));
    assert!(refusal(ADD, LaunchDescription { shared: 1 << 20, ..description(1) }).contains("1048576 bytes of shared"));

    let kernel = gpu.load(ADD, &description(1)).unwrap();
    let short = kernel.run([1, 1, 1], &mut [Argument::Buffer(&mut [0; 128]), Argument::Scalar(&[1])]).unwrap_err();
    assert_eq!(short.to_string(), "argument 1 has 1 bytes, and the PTX takes 4");
}
