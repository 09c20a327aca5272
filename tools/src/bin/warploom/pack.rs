//! `warploom pack`: one layer, quantized or repacked, as a packed file.

use std::ops::Range;
use std::path::PathBuf;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use warploom_harness::failure::{Failure, InFile, Result, note};
use warploom_harness::files;
use warploom_kernels::weights::{self, Code, Format, Group, Packing, Scaling, Shape, Weights};
use warploom_kernels::{DType, linear};

use crate::layer::{self, Layout};

const DEFAULT_SCALING: Scaling = Scaling {
    group: Group::Of(128),
    ty: weights::ScaleType::F16,
    zeros: weights::Zeros::None,
    has_tensor_scale: false,
};

/// The error has half the energy of the weights. One bit for each of normally distributed ones does better, at 0.6.
const GROSS_ERROR: f64 = std::f64::consts::FRAC_1_SQRT_2;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("quantizing").conflicts_with_all(["format", "k"]))]
pub struct Command {
    #[command(flatten)]
    layer: layer::Flags,
    /// Where to write the packed file
    #[arg(long, short, value_name = "OUT")]
    out: PathBuf,
    /// Quantize a layer of floats to uint1, 2, 4 or 8, int1, 2, 4 or 8, e2m1, e4m3, e5m2, bitblas-fp4, nf4, ternary,
    /// mxfp4, mxfp8 or nvfp4
    #[arg(long, value_name = "CODE", group = "quantizing", value_parser = parse_format)]
    quantize: Option<Format>,
    /// Quantize it to these 2, 4, 16 or 256 values
    #[arg(long, value_name = "V,V,...", group = "quantizing", value_delimiter = ',', allow_hyphen_values = true)]
    table: Vec<f32>,
    /// The weights that share a scale: a number, `channel` or `none` [default: 128, or that of the named format]
    #[arg(long, value_name = "G", requires = "quantizing", value_parser = parse_group)]
    group: Option<Grouping>,
    /// [default: f16, or that of the named format]
    #[arg(long, value_name = "TYPE", requires = "quantizing")]
    scale_type: Option<ScaleType>,
    /// [default: quantized for unsigned codes, else none]
    #[arg(long, value_name = "MODE", requires = "quantizing")]
    zeros: Option<Zeros>,
    /// The K of a ternary buffer
    #[arg(long, value_name = "K")]
    k: Option<usize>,
    /// Keep only these output features
    #[arg(long, value_name = "A..B", value_parser = parse_range)]
    rows: Option<Range<usize>>,
    /// Keep only these input features
    #[arg(long, value_name = "A..B", value_parser = parse_range)]
    columns: Option<Range<usize>>,
    /// The order of the codes
    #[arg(long, default_value = "intra-warp")]
    layout: Layout,
    /// The activations that this order is to be fastest for
    #[arg(long, value_name = "TYPE", default_value = "f16")]
    activations: DType,
    /// Write PREFIX.codes, one in each byte, and PREFIX.weight in f32, in place of a packed file
    #[arg(long, conflicts_with_all = ["layout", "activations"])]
    unpack: bool,
}

#[derive(Clone, Copy)]
struct Grouping(Option<Group>);

#[derive(Clone, Copy, clap::ValueEnum)]
enum ScaleType {
    F16,
    Bf16,
    F32,
    E8m0,
    E4m3,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Zeros {
    /// v * s
    None,
    /// (v - z) * s
    Original,
    /// v * s - z
    Rescale,
    /// (v - z) * s, with z a code
    Quantized,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let packing = |format: &Format| Packing {
            propagation: self.layout.into(),
            ..linear::best_packing(format, self.activations)
        };
        let (format, name, file) = (self.format()?, &self.layer.layer, &self.layer.weights);
        let checkpoint = self.layer.open(&self.out, true)?;
        let (mut weights, error) = match format {
            Some(format) => {
                let weights = checkpoint.quantize(name, &format, packing(&format)).in_file(file)?;
                let error = checkpoint.quantization_error(name, &weights).in_file(file)?;
                (weights, Some(error))
            }
            None => (checkpoint.load(name, self.layer.options(self.k)).in_file(file)?, None),
        };
        // Windows cannot replace a file that is mapped.
        drop(checkpoint);
        if let Some(rows) = self.rows.clone() {
            weights = weights.rows(rows).map_err(|cause| Failure::at("--rows", cause))?;
        }
        if let Some(columns) = self.columns.clone() {
            weights = weights.columns(columns).map_err(|cause| Failure::at("--columns", cause))?;
        }
        if weights.ty().packing != packing(&weights.ty().format) {
            weights = weights.repacked(packing(&weights.ty().format)).in_file(file)?;
        }
        let ty = weights.ty();
        let bytes = if self.unpack { unpacked(&weights, name) } else { weights.to_file(name).map_err(Failure::new) }?;
        files::write(&self.out, &bytes)?;
        note(format_args!("{name}: {:?} of {}, in {} bytes", sizes(ty.shape), ty.format, bytes.len()));
        match error {
            Some(error @ GROSS_ERROR..) => note(format_args!(
                "{name}: warning: the relative error is {error:.4}, so most of the layer is lost; {}",
                way_out(&ty.format)
            )),
            Some(error) => note(format_args!("{name}: the relative error is {error:.4}")),
            None => {}
        }
        Ok(())
    }

    /// What to quantize to, if anything.
    fn format(&self) -> Result<Option<Format>> {
        let table = (!self.table.is_empty()).then(|| with_default_scaling(Code::table(&self.table)));
        let Some(Format { code, scaling: Some(own) }) = self.quantize.clone().or(table) else { return Ok(None) };
        let group = self.group.map_or(Some(own.group), |grouping| grouping.0);
        if group.is_none() && (self.scale_type.is_some() || self.zeros.is_some()) {
            return Err(Failure::at("--group", "with none there are no scales or zeros, so leave their flags out"));
        }
        let ty = self.scale_type.map_or(own.ty, |ty| match ty {
            ScaleType::F16 => weights::ScaleType::F16,
            ScaleType::Bf16 => weights::ScaleType::BF16,
            ScaleType::F32 => weights::ScaleType::F32,
            ScaleType::E8m0 => weights::ScaleType::E8M0,
            ScaleType::E4m3 => weights::ScaleType::E4M3,
        });
        let zeros = self.zeros.map_or(own.zeros, |zeros| match zeros {
            Zeros::None => weights::Zeros::None,
            Zeros::Original => weights::Zeros::Original,
            Zeros::Rescale => weights::Zeros::Rescale,
            Zeros::Quantized => weights::Zeros::Quantized,
        });
        let format = Format { code, scaling: group.map(|group| Scaling { group, ty, zeros, ..own }) };
        format.check().map(|()| Some(format)).map_err(Failure::new)
    }
}

fn with_default_scaling(code: Code) -> Format {
    let zeros = if matches!(code, Code::Unsigned(_)) { weights::Zeros::Quantized } else { weights::Zeros::None };
    // An ordinary weight over the top of an 8-bit float is below the range of f16.
    let ty = if matches!(code, Code::E4M3 | Code::E5M2) { weights::ScaleType::F32 } else { DEFAULT_SCALING.ty };
    Format { code, scaling: Some(Scaling { zeros, ty, ..DEFAULT_SCALING }) }
}

/// What most likely mends a gross error.
fn way_out(format: &Format) -> &'static str {
    match (&format.code, format.scaling.map(|scaling| scaling.zeros)) {
        (_, None) => "with --group none, weights are rounded to the codes as they are, so try --group channel or 128",
        (Code::Unsigned(1), _) => "two unsigned codes cannot be fitted around 0, so try --quantize int1",
        (Code::Unsigned(_), Some(weights::Zeros::None)) => {
            "unsigned codes have no negative values, so try --zeros quantized"
        }
        _ => "try a smaller --group, or a code of more bits",
    }
}

fn sizes(Shape { matrices, rows, columns }: Shape) -> Vec<usize> {
    [matrices, rows, columns][usize::from(matrices == 1)..].into()
}

fn unpacked(weights: &Weights, layer: &str) -> Result<Vec<u8>> {
    let (shape, codes, bias) = (sizes(weights.ty().shape), weights.codes(), &weights.buffers().bias);
    let values: Vec<u8> = weights.dequantize().into_iter().flat_map(f32::to_le_bytes).collect();
    let tensors = [
        ("codes", Dtype::U8, &shape[..], &codes),
        ("weight", Dtype::F32, &shape, &values),
        ("bias", Dtype::F32, &shape[..shape.len() - 1], bias),
    ];
    let mut views = Vec::new();
    for (part, dtype, shape, bytes) in tensors.into_iter().filter(|tensor| !tensor.3.is_empty()) {
        views.push((
            weights::checkpoint::tensor_name(layer, part),
            TensorView::new(dtype, shape.into(), bytes).map_err(Failure::new)?,
        ));
    }
    safetensors::serialize(views, None).map_err(Failure::new)
}

fn parse_format(text: &str) -> Result<Format, String> {
    Ok(match text {
        "mxfp4" => Format::mxfp4(),
        "mxfp8" => Format::mxfp8(),
        "nvfp4" => Format::nvfp4(),
        "nf4" => Format::nf4(),
        _ => with_default_scaling(text.parse().map_err(|cause| format!("{cause}, mxfp4, mxfp8, nvfp4"))?),
    })
}

fn parse_group(text: &str) -> Result<Grouping, String> {
    Ok(Grouping(match text {
        "none" => None,
        "channel" => Some(Group::Channel),
        _ => Some(Group::Of(text.parse().map_err(|_| "it is a number, `channel` or `none`")?)),
    }))
}

fn parse_range(text: &str) -> Result<Range<usize>, String> {
    let range = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.ok_or_else(|| "it is a first index and one past the last, as in 0..4096".into())
}
