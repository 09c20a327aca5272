//! The libdevice functions that `tt.extern_elementwise` may call.

mod rounded;

pub use rounded::{Direction, Number, Operation, Rounded};

use crate::ops::ExternElementwise;
use crate::{Diagnostic, Ir, Type};

/// Each row is `Function(operands) -> result`, then the names for `T` of 32 bits and for `T` of 64 bits, without
/// their `__nv_`. `F` is a float of `T` bits and `I` an integer.
macro_rules! functions {
    ($($function:ident($($operand:ident),*) -> $result:ident: [$($narrow:literal)*] [$($wide:literal)*];)*) => {
        /// What a libdevice symbol computes, whatever its width.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Function {
            $($function,)*
            Rounded(Rounded),
        }

        const ROWS: &[Row] = &[$(Row {
            function: Function::$function,
            operands: &[$($operand),*],
            result: $result,
            names: [&[$($narrow),*], &[$($wide),*]],
        }),*];
    };
}

/// A type in a signature, for the narrow and for the wide form.
type Slot = [Type; 2];

const F: Slot = [Type::F32, Type::F64];
const I: Slot = [Type::I32, Type::I64];
const I32: Slot = [Type::I32; 2];
const I64: Slot = [Type::I64; 2];

struct Row {
    function: Function,
    operands: &'static [Slot],
    result: Slot,
    names: [&'static [&'static str]; 2],
}

functions! {
    Exp(F) -> F: ["expf" "fast_expf"] ["exp"];
    Exp2(F) -> F: ["exp2f"] ["exp2"];
    Exp10(F) -> F: ["exp10f" "fast_exp10f"] ["exp10"];
    Expm1(F) -> F: ["expm1f"] ["expm1"];
    Log(F) -> F: ["logf" "fast_logf"] ["log"];
    Log2(F) -> F: ["log2f" "fast_log2f"] ["log2"];
    Log10(F) -> F: ["log10f" "fast_log10f"] ["log10"];
    Log1p(F) -> F: ["log1pf"] ["log1p"];
    Pow(F, F) -> F: ["powf" "fast_powf"] ["pow"];
    PowI(F, I32) -> F: ["powif"] ["powi"];
    Ldexp(F, I32) -> F: ["ldexpf" "scalbnf"] ["ldexp" "scalbn"];
    Sin(F) -> F: ["sinf" "fast_sinf"] ["sin"];
    Cos(F) -> F: ["cosf" "fast_cosf"] ["cos"];
    Tan(F) -> F: ["tanf" "fast_tanf"] ["tan"];
    SinPi(F) -> F: ["sinpif"] ["sinpi"];
    CosPi(F) -> F: ["cospif"] ["cospi"];
    Asin(F) -> F: ["asinf"] ["asin"];
    Acos(F) -> F: ["acosf"] ["acos"];
    Atan(F) -> F: ["atanf"] ["atan"];
    Atan2(F, F) -> F: ["atan2f"] ["atan2"];
    Sinh(F) -> F: ["sinhf"] ["sinh"];
    Cosh(F) -> F: ["coshf"] ["cosh"];
    Tanh(F) -> F: ["tanhf" "fast_tanhf"] ["tanh"];
    Asinh(F) -> F: ["asinhf"] ["asinh"];
    Acosh(F) -> F: ["acoshf"] ["acosh"];
    Atanh(F) -> F: ["atanhf"] ["atanh"];
    Erf(F) -> F: ["erff"] ["erf"];
    Erfc(F) -> F: ["erfcf"] ["erfc"];
    Erfcx(F) -> F: ["erfcxf"] ["erfcx"];
    ErfInv(F) -> F: ["erfinvf"] ["erfinv"];
    ErfcInv(F) -> F: ["erfcinvf"] ["erfcinv"];
    NormCdf(F) -> F: ["normcdff"] ["normcdf"];
    NormCdfInv(F) -> F: ["normcdfinvf"] ["normcdfinv"];
    Lgamma(F) -> F: ["lgammaf"] ["lgamma"];
    Tgamma(F) -> F: ["tgammaf"] ["tgamma"];
    BesselI0(F) -> F: ["cyl_bessel_i0f"] ["cyl_bessel_i0"];
    BesselI1(F) -> F: ["cyl_bessel_i1f"] ["cyl_bessel_i1"];
    BesselJ0(F) -> F: ["j0f"] ["j0"];
    BesselJ1(F) -> F: ["j1f"] ["j1"];
    BesselJn(I32, F) -> F: ["jnf"] ["jn"];
    BesselY0(F) -> F: ["y0f"] ["y0"];
    BesselY1(F) -> F: ["y1f"] ["y1"];
    BesselYn(I32, F) -> F: ["ynf"] ["yn"];
    Sqrt(F) -> F: ["sqrtf"] ["sqrt"];
    Rsqrt(F) -> F: ["rsqrtf"] ["rsqrt"];
    RoundedRsqrt(F) -> F: ["frsqrt_rn"] [];
    RCbrt(F) -> F: ["rcbrtf"] ["rcbrt"];
    Cbrt(F) -> F: ["cbrtf"] ["cbrt"];
    Hypot(F, F) -> F: ["hypotf"] ["hypot"];
    RHypot(F, F) -> F: ["rhypotf"] ["rhypot"];
    Norm3d(F, F, F) -> F: ["norm3df"] ["norm3d"];
    RNorm3d(F, F, F) -> F: ["rnorm3df"] ["rnorm3d"];
    Norm4d(F, F, F, F) -> F: ["norm4df"] ["norm4d"];
    RNorm4d(F, F, F, F) -> F: ["rnorm4df"] ["rnorm4d"];
    Add(F, F) -> F: ["fadd_rn"] ["dadd_rn"];
    Sub(F, F) -> F: ["fsub_rn"] ["dsub_rn"];
    Mul(F, F) -> F: ["fmul_rn"] ["dmul_rn"];
    Div(F, F) -> F: ["fdiv_rn" "fast_fdividef"] ["ddiv_rn"];
    Reciprocal(F) -> F: ["frcp_rn"] ["drcp_rn"];
    RoughReciprocal(F) -> F: [] ["rcp64h"];
    Fma(F, F, F) -> F: ["fmaf" "fmaf_rn"] ["fma" "fma_rn"];
    Fmod(F, F) -> F: ["fmodf"] ["fmod"];
    Remainder(F, F) -> F: ["remainderf"] ["remainder"];
    Fdim(F, F) -> F: ["fdimf"] ["fdim"];
    Fmin(F, F) -> F: ["fminf"] ["fmin"];
    Fmax(F, F) -> F: ["fmaxf"] ["fmax"];
    Fabs(F) -> F: ["fabsf"] ["fabs"];
    CopySign(F, F) -> F: ["copysignf"] ["copysign"];
    NextAfter(F, F) -> F: ["nextafterf"] ["nextafter"];
    Ilogb(F) -> I32: ["ilogbf"] ["ilogb"];
    Logb(F) -> F: ["logbf"] ["logb"];
    Saturate(F) -> F: ["saturatef"] [];
    Floor(F) -> F: ["floorf"] ["floor"];
    Ceil(F) -> F: ["ceilf"] ["ceil"];
    Trunc(F) -> F: ["truncf"] ["trunc"];
    Rint(F) -> F: ["rintf" "nearbyintf"] ["rint" "nearbyint"];
    Round(F) -> F: ["roundf"] ["round"];
    RintToI64(F) -> I64: ["llrintf"] ["llrint"];
    RoundToI64(F) -> I64: ["llroundf"] ["llround"];
    IsNan(F) -> I32: ["isnanf"] ["isnand"];
    IsInf(F) -> I32: ["isinff"] ["isinfd"];
    IsFinite(F) -> I32: ["finitef"] ["isfinited"];
    SignBit(F) -> I32: ["signbitf"] ["signbitd"];
    ToBits(F) -> I: ["float_as_int" "float_as_uint"] ["double_as_longlong"];
    FromBits(I) -> F: ["int_as_float" "uint_as_float"] ["longlong_as_double"];
    LowWord(F) -> I32: [] ["double2loint"];
    HighWord(F) -> I32: [] ["double2hiint"];
    FromWords(I32, I32) -> F: [] ["hiloint2double"];
    Abs(I) -> I: ["abs"] ["llabs"];
    MulHi(I, I) -> I: ["mulhi"] ["mul64hi"];
    UMulHi(I, I) -> I: ["umulhi"] ["umul64hi"];
    Clz(I) -> I32: ["clz"] ["clzll"];
    Ffs(I) -> I32: ["ffs"] ["ffsll"];
    Popc(I) -> I32: ["popc"] ["popcll"];
    Mul24(I, I) -> I: ["mul24"] [];
    UMul24(I, I) -> I: ["umul24"] [];
    MeanDown(I, I) -> I: ["hadd"] [];
    UMeanDown(I, I) -> I: ["uhadd"] [];
    MeanUp(I, I) -> I: ["rhadd"] [];
    UMeanUp(I, I) -> I: ["urhadd"] [];
    Sad(I, I, I) -> I: ["sad"] [];
    USad(I, I, I) -> I: ["usad"] [];
    ReverseBits(I) -> I: ["brev"] ["brevll"];
    PermuteBytes(I, I, I) -> I: ["byte_perm"] [];
}

impl Function {
    /// The function of a name without its `__nv_`, the types of its operands, and that of its result.
    fn named(name: &str) -> Option<(Self, Vec<Type>, Type)> {
        let listed = ROWS.iter().find_map(|row| {
            let width = row.names.iter().position(|names| names.contains(&name))?;
            Some((row.function, row.operands.iter().map(|slot| slot[width]).collect(), row.result[width]))
        });
        listed.or_else(|| {
            let it = Rounded::named(name)?;
            Some((Self::Rounded(it), vec![it.from.ty(); it.operation.arity()], it.to.ty()))
        })
    }
}

/// The type that a known symbol, such as `__nv_popcll`, gives.
pub fn result_type(symbol: &str) -> Option<Type> {
    Function::named(symbol.strip_prefix("__nv_")?).map(|(_, _, result)| result)
}

impl ExternElementwise {
    /// The function that is called, if it is a known one and the types are its own.
    pub fn function(self, ir: &Ir) -> Result<Function, Diagnostic> {
        let symbol = self.symbol(ir).as_str(ir);
        let name = symbol.strip_prefix("__nv_").unwrap_or_default();
        let (function, operands, result) = Function::named(name).ok_or_else(|| self.refusal(ir))?;
        let given = self.args(ir).iter().map(|arg| arg.element(ir));
        if given.eq(operands.iter().copied()) && self.out(ir).element(ir) == result {
            return Ok(function);
        }
        let operands = operands.iter().map(|ty| ty.display(ir).to_string()).collect::<Vec<_>>().join(", ");
        Err(self.error(ir, format!("`{symbol}` takes ({operands}) and gives {}", result.display(ir))))
    }

    /// Whether the symbol gives up accuracy for speed.
    pub fn is_fast(self, ir: &Ir) -> bool {
        self.symbol(ir).as_str(ir).starts_with("__nv_fast_")
    }

    /// The error for a function that is not provided.
    fn refusal(self, ir: &Ir) -> Diagnostic {
        self.error(ir, format!("the external function `{}` is not supported", self.symbol(ir).as_str(ir)))
            .note("no library is linked; write it with the functions that docs/math.md lists")
    }
}
