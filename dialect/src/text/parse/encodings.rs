//! Layout encodings: `#ttg.blocked<{...}>` and the rest.

use smallvec::SmallVec;

use super::{Parsed, Parser, error};
use crate::Dims;
use crate::layout::{
    Blocked, CtaLayout, DotOperand, Encoding, EncodingKind, Layout, NvidiaMma, NvmmaShared, PaddedShared,
    SwizzledShared, TensorMemory,
};
use crate::text::releases::{self, WAY_OUT};
use crate::verify::{check_cta, check_encoding};

const MAX_FIELDS: usize = 12;
/// The list before the fields of `#ttg.padded_shared` goes by this name, which no text can spell.
const PADS: &str = "[pads]";

enum Field {
    Number(u32),
    Bool(bool),
    List(Dims),
    Lists(Vec<Dims>),
    Encoding(Encoding),
}

/// The `name = value` pairs that are not taken yet.
struct Fields<'a>(SmallVec<[(&'a str, Field); 4]>);

type Read<T> = Result<T, String>;

impl Parser<'_> {
    pub(super) fn encoding_body(&mut self, name: &str, offset: u32) -> Parsed<Encoding> {
        let read = match name {
            "#ttg.blocked" => blocked,
            "#ttg.slice" => slice,
            "#ttg.dot_op" => dot_operand,
            "#ttg.nvidia_mma" => nvidia_mma,
            "#ttg.linear" => linear,
            "#ttg.swizzled_shared" => swizzled_shared,
            "#ttg.nvmma_shared" => nvmma_shared,
            "#ttg.padded_shared" => padded_shared,
            "#ttng.tensor_memory_encoding" => tensor_memory,
            "#ttng.tensor_memory_scales_encoding" => tensor_memory_scales,
            _ => {
                let known =
                    "blocked, slice, dot_op, nvidia_mma, linear, swizzled_shared, nvmma_shared and padded_shared";
                return error(
                    offset,
                    format!("unknown attribute '{name}'; the `#ttg` encodings are {known}; {WAY_OUT}"),
                );
            }
        };
        let (open, close) = if name.starts_with("#ttg.") { ("{", "}") } else { ("<", ">") };
        if open == "{" {
            self.expect("<")?;
        }
        let pads = if name == "#ttg.padded_shared" { Some(self.delimited("[", "]", Self::pad)?) } else { None };
        let mut fields = Fields(self.delimited(open, close, |p| {
            let name = p.identifier("the name of a field")?;
            p.expect("=")?;
            Ok((name, p.field()?))
        })?);
        fields.0.extend(pads.map(|pads| (PADS, Field::Lists(pads))));
        if open == "{" {
            self.expect(">")?;
        }
        let kind = fields.read_all(read).or_else(|message| error(offset, format!("in {name}: {message}")))?;
        if let Some(known) = self.ir.encodings.find(&kind) {
            return Ok(known);
        }
        check_encoding(&self.ir, &kind).or_else(|message| error(offset, format!("in {name}: {message}")))?;
        Ok(self.ir.intern_encoding(kind))
    }

    /// `interval:+padding`
    fn pad(&mut self) -> Parsed<Dims> {
        let interval = self.number("an interval")?;
        self.expect(":")?;
        self.expect("+")?;
        Ok(Dims::from_slice(&[interval, self.number("a padding")?]))
    }

    fn field(&mut self) -> Parsed<Field> {
        let list = |p: &mut Self| p.delimited("[", "]", |p| p.number("a number that is not negative"));
        let mut inside = self.cursor;
        Ok(match self.peek() {
            b'#' => Field::Encoding(self.encoding()?),
            b'[' if inside.eat("[") && inside.at("[") => Field::Lists(self.delimited("[", "]", list)?),
            b'[' => Field::List(list(self)?),
            _ if self.eat("true") => Field::Bool(true),
            _ if self.eat("false") => Field::Bool(false),
            _ => Field::Number(self.number("a number that is not negative")?),
        })
    }
}

impl Fields<'_> {
    fn read_all(&mut self, read: fn(&mut Self) -> Read<EncodingKind>) -> Read<EncodingKind> {
        if self.0.len() > MAX_FIELDS {
            return Err("there are too many fields".into());
        }
        let kind = read(self)?;
        self.0.first().map_or(Ok(kind), |(name, _)| Err(format!("unexpected key: {name}; {WAY_OUT}")))
    }

    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|field| field.0 == name)
    }

    fn take(&mut self, name: &str) -> Read<Field> {
        let index = self.0.iter().position(|field| field.0 == name).ok_or_else(|| format!("`{name}` is missing"))?;
        Ok(self.0.remove(index).1)
    }

    fn number(&mut self, name: &str) -> Read<u32> {
        let Field::Number(number) = self.take(name)? else { return Err(format!("`{name}` must be a number")) };
        Ok(number)
    }

    fn number_or(&mut self, name: &str, default: u32) -> Read<u32> {
        if self.has(name) { self.number(name) } else { Ok(default) }
    }

    /// False when absent.
    fn flag(&mut self, name: &str) -> Read<bool> {
        match self.take(name) {
            Ok(Field::Bool(value)) => Ok(value),
            Ok(_) => Err(format!("`{name}` must be true or false")),
            Err(_) => Ok(false),
        }
    }

    fn list(&mut self, name: &str) -> Read<Dims> {
        let Field::List(list) = self.take(name)? else { return Err(format!("`{name}` must be a list of numbers")) };
        Ok(list)
    }

    fn lists(&mut self, name: &str) -> Read<Vec<Dims>> {
        match self.take(name)? {
            Field::Lists(lists) => Ok(lists),
            Field::List(list) if list.is_empty() => Ok(Vec::new()),
            _ => Err(format!("`{name}` must be a list of lists of numbers")),
        }
    }

    fn parent(&mut self) -> Read<Encoding> {
        let Field::Encoding(parent) = self.take("parent")? else { return Err("`parent` must be an encoding".into()) };
        Ok(parent)
    }

    fn cta(&mut self, rank: usize) -> Read<CtaLayout> {
        if self.has("CGALayout") {
            return releases::cta_layout(&self.lists("CGALayout")?, rank);
        }
        if !["CTAsPerCGA", "CTASplitNum", "CTAOrder"].iter().any(|name| self.has(name)) {
            return Ok(CtaLayout::single(rank));
        }
        let (ctas_per_cga, split) = (self.list("CTAsPerCGA")?, self.list("CTASplitNum")?);
        let cta = CtaLayout { ctas_per_cga, split, order: self.list("CTAOrder")? };
        // Checked first, since the order of a single thread block is then forgotten.
        check_cta(&cta, cta.rank())?;
        Ok(CtaLayout::new(cta.ctas_per_cga, cta.split, cta.order))
    }
}

fn blocked(fields: &mut Fields) -> Read<EncodingKind> {
    let size_per_thread = fields.list("sizePerThread")?;
    Ok(EncodingKind::Blocked(Blocked {
        threads_per_warp: fields.list("threadsPerWarp")?,
        warps_per_cta: fields.list("warpsPerCTA")?,
        order: fields.list("order")?,
        cta: fields.cta(size_per_thread.len())?,
        size_per_thread,
    }))
}

fn slice(fields: &mut Fields) -> Read<EncodingKind> {
    Ok(EncodingKind::Slice { dim: fields.number("dim")?, parent: fields.parent()? })
}

fn dot_operand(fields: &mut Fields) -> Read<EncodingKind> {
    let (index, parent) = (fields.number("opIdx")?, fields.parent()?);
    Ok(EncodingKind::DotOperand(DotOperand { index, parent, k_width: fields.number_or("kWidth", 0)? }))
}

fn nvidia_mma(fields: &mut Fields) -> Read<EncodingKind> {
    let warps_per_cta = fields.list("warpsPerCTA")?;
    Ok(EncodingKind::NvidiaMma(NvidiaMma {
        version_major: fields.number("versionMajor")?,
        version_minor: fields.number_or("versionMinor", 0)?,
        cta: fields.cta(warps_per_cta.len())?,
        instr_shape: fields.list("instrShape")?,
        warps_per_cta,
    }))
}

fn linear(fields: &mut Fields) -> Read<EncodingKind> {
    let levels = [fields.lists("register")?, fields.lists("lane")?, fields.lists("warp")?, fields.lists("block")?];
    let rank = levels.iter().flatten().next().ok_or("there are no bases")?.len();
    if rank > crate::limits::MAX_RANK || levels.iter().any(|bases| bases.len() > 32) {
        return Err("there are too many bases or dimensions".into());
    }
    Layout::from_coordinates(rank, levels.each_ref().map(Vec::as_slice)).map(EncodingKind::Linear)
}

fn swizzled_shared(fields: &mut Fields) -> Read<EncodingKind> {
    let order = fields.list("order")?;
    Ok(EncodingKind::SwizzledShared(SwizzledShared {
        vec: fields.number("vec")?,
        per_phase: fields.number("perPhase")?,
        max_phase: fields.number("maxPhase")?,
        cta: fields.cta(order.len())?,
        order,
    }))
}

fn nvmma_shared(fields: &mut Fields) -> Read<EncodingKind> {
    let rank = fields.number_or("rank", 2)?.min(crate::limits::MAX_RANK as u32 + 1);
    Ok(EncodingKind::NvmmaShared(NvmmaShared {
        swizzle_bytes: fields.number("swizzlingByteWidth")?,
        transposed: fields.flag("transposed")?,
        element_bits: fields.number_or("elementBitWidth", 0)?,
        fp4_padded: fields.flag("fp4Padded")?,
        cta: fields.cta(rank as usize)?,
    }))
}

fn padded_shared(fields: &mut Fields) -> Read<EncodingKind> {
    let pads = fields.lists(PADS)?.iter().map(|pad| (pad[0], pad[1])).collect();
    let order = fields.list("order")?;
    Ok(EncodingKind::PaddedShared(PaddedShared { pads, cta: fields.cta(order.len())?, order }))
}

fn tensor_memory(fields: &mut Fields) -> Read<EncodingKind> {
    let unpacked = match fields.has("colStride") {
        true => releases::is_unpacked(fields.number("colStride")?)?,
        false => fields.flag("unpacked")?,
    };
    Ok(EncodingKind::TensorMemory(TensorMemory {
        block_m: fields.number("blockM")?,
        block_n: fields.number("blockN")?,
        unpacked,
        split_m: fields.number_or("CTASplitM", 1)?,
        split_n: fields.number_or("CTASplitN", 1)?,
        two_ctas: fields.flag("twoCTAs")?,
    }))
}

fn tensor_memory_scales(fields: &mut Fields) -> Read<EncodingKind> {
    let (split_m, split_n) = (fields.number_or("CTASplitM", 1)?, fields.number_or("CTASplitN", 1)?);
    Ok(EncodingKind::TensorMemoryScales { split_m, split_n })
}
