//! Layout encodings.

use super::Printer;
use super::aliases::Aliased;
use crate::layout::{CtaLayout, Encoding, EncodingKind, Level};

impl Printer<'_> {
    pub(super) fn encoding(&mut self, encoding: Encoding) {
        if !self.alias(Aliased::Encoding(encoding)) {
            self.encoding_in_full(encoding);
        }
    }

    pub(super) fn encoding_in_full(&mut self, encoding: Encoding) {
        match encoding.kind(self.ir) {
            EncodingKind::Blocked(blocked) => {
                write!(self, "#ttg.blocked<{{sizePerThread = {:?}", blocked.size_per_thread);
                write!(self, ", threadsPerWarp = {:?}", blocked.threads_per_warp);
                write!(self, ", warpsPerCTA = {:?}, order = {:?}", blocked.warps_per_cta, blocked.order);
                self.cta(&blocked.cta, blocked.order.len());
            }
            &EncodingKind::Slice { dim, parent } => {
                write!(self, "#ttg.slice<{{dim = {dim}, parent = ");
                self.encoding(parent);
            }
            EncodingKind::DotOperand(operand) => {
                write!(self, "#ttg.dot_op<{{opIdx = {}, parent = ", operand.index);
                self.encoding(operand.parent);
                if operand.k_width != 0 {
                    write!(self, ", kWidth = {}", operand.k_width);
                }
            }
            EncodingKind::NvidiaMma(mma) => {
                write!(self, "#ttg.nvidia_mma<{{versionMajor = {}", mma.version_major);
                write!(self, ", versionMinor = {}, warpsPerCTA = {:?}", mma.version_minor, mma.warps_per_cta);
                self.cta(&mma.cta, mma.warps_per_cta.len());
                write!(self, ", instrShape = {:?}", mma.instr_shape);
            }
            EncodingKind::Linear(layout) => {
                let opens = ["#ttg.linear<{register = [", ", lane = [", ", warp = [", ", block = ["];
                for (open, level) in opens.into_iter().zip(Level::ALL) {
                    let basis = |p: &mut Self, &basis| write!(p, "{:?}", layout.space.coordinates(basis));
                    self.list(open, layout.level(level), basis, "]");
                }
            }
            EncodingKind::SwizzledShared(shared) => {
                write!(self, "#ttg.swizzled_shared<{{vec = {}, perPhase = {}", shared.vec, shared.per_phase);
                write!(self, ", maxPhase = {}, order = {:?}", shared.max_phase, shared.order);
                self.cta(&shared.cta, shared.order.len());
            }
            EncodingKind::NvmmaShared(shared) => {
                write!(self, "#ttg.nvmma_shared<{{swizzlingByteWidth = {}", shared.swizzle_bytes);
                write!(self, ", transposed = {}, elementBitWidth = {}", shared.transposed, shared.element_bits);
                if shared.fp4_padded {
                    self.text(", fp4Padded = true");
                }
                self.cta(&shared.cta, 2);
            }
            EncodingKind::PaddedShared(shared) => {
                let pad = |p: &mut Self, (interval, padding): &(u32, u32)| write!(p, "{interval}:+{padding}");
                self.list("#ttg.padded_shared<[", &shared.pads, pad, "] ");
                write!(self, "{{order = {:?}", shared.order);
                self.cta(&shared.cta, shared.order.len());
            }
            EncodingKind::TensorMemory(memory) => {
                write!(self, "#ttng.tensor_memory_encoding<blockM = {}", memory.block_m);
                write!(self, ", blockN = {}, unpacked = {}", memory.block_n, memory.unpacked);
                self.text(if memory.two_ctas { ", twoCTAs = true" } else { "" });
                return self.splits(", ", memory.split_m, memory.split_n);
            }
            &EncodingKind::TensorMemoryScales { split_m, split_n } => {
                self.text("#ttng.tensor_memory_scales_encoding<");
                return self.splits("", split_m, split_n);
            }
        }
        self.text("}>");
    }

    /// Nothing if it is what the parser assumes at `rank`.
    fn cta(&mut self, cta: &CtaLayout, rank: usize) {
        if *cta != CtaLayout::single(rank) {
            write!(self, ", CTAsPerCGA = {:?}, CTASplitNum = {:?}", cta.ctas_per_cga, cta.split);
            write!(self, ", CTAOrder = {:?}", cta.order);
        }
    }

    fn splits(&mut self, separator: &str, m: u32, n: u32) {
        let splits = [("M", m), ("N", n)].into_iter().filter(|split| split.1 != 1);
        let open = if (m, n) == (1, 1) { "" } else { separator };
        self.list(open, splits, |p, (axis, split)| write!(p, "CTASplit{axis} = {split}"), ">");
    }
}
