//! Numbers, and tensors and arrays of them.

use smallvec::SmallVec;

use super::cursor::hex_byte;
use super::{Parsed, Parser, error};
use crate::text::float;
use crate::{AttrKind, Dims, Ir, Signedness, TensorType, Type, TypeKind};

/// A number whose type comes later in the text.
#[derive(Clone, Copy)]
struct Literal<'a> {
    digits: &'a str,
    negative: bool,
    offset: u32,
}

type Elements = SmallVec<[u64; 1]>;

impl<'a> Parser<'a> {
    fn literal(&mut self) -> Parsed<Literal<'a>> {
        let offset = self.offset();
        let negative = self.eat("-");
        let digits_from = |start| self.run(start, |byte| byte.is_ascii_digit());
        let length = match self.rest() {
            [b'0', b'x', digit, ..] if digit.is_ascii_hexdigit() => self.run(2, |byte| byte.is_ascii_hexdigit()),
            [b'0'..=b'9', ..] => {
                let whole = digits_from(0);
                let end = if self.rest().get(whole) == Some(&b'.') { digits_from(whole + 1) } else { whole };
                match self.rest()[end..] {
                    [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] | [b'e' | b'E', b'0'..=b'9', ..] if end > whole => {
                        digits_from(end + 2)
                    }
                    _ => end,
                }
            }
            _ if !negative && (self.at("true") || self.at("false")) => self.peek_identifier().len(),
            _ => return self.expected("a number"),
        };
        Ok(Literal { digits: self.advance(length), negative, offset })
    }

    /// `1 : i32`. With no type, a number is an `i64` or an `f64`.
    pub(super) fn scalar_attr(&mut self) -> Parsed<AttrKind> {
        let literal = self.literal()?;
        let ty = match self.eat(":") {
            true => self.ty()?,
            false if literal.digits.contains('.') => Type::F64,
            false => Type::I64,
        };
        Ok(AttrKind::Scalar { bits: literal.bits(&self.ir, ty)?, ty })
    }

    /// `array<i32: 1, 0>`.
    pub(super) fn dense_array_attr(&mut self) -> Parsed<AttrKind> {
        self.expect("array")?;
        self.expect("<")?;
        let offset = self.offset();
        let element = self.ty()?;
        let Some(width) = element.as_int(&self.ir) else {
            return error(offset, "only arrays of integers are supported");
        };
        let extend = |bits: u64| (bits << (64 - width)) as i64 >> (64 - width);
        let elements = match self.eat(":") {
            true => self.separated(|p| p.literal()?.bits(&p.ir, element).map(extend))?,
            false => Vec::new(),
        };
        self.expect(">")?;
        Ok(AttrKind::DenseArray { elements, element })
    }

    /// `dense<1> : type`, `dense<[[1, 2], [3, 4]]> : type` or `dense<"0x0100"> : type`.
    pub(super) fn dense_attr(&mut self) -> Parsed<AttrKind> {
        self.expect("dense")?;
        self.expect("<")?;
        let offset = self.offset();
        let mut literals = SmallVec::<[Literal; 1]>::new();
        let hex = if self.peek() == b'"' { Some(self.string()?) } else { None };
        let shape = if hex.is_none() { self.dense_list(&mut literals)? } else { Dims::new() };
        self.expect(">")?;
        self.expect(":")?;
        let type_offset = self.offset();
        let ty = self.ty()?;
        let ir = &self.ir;
        let is_numeric = |tensor: &&TensorType| tensor.element.pointee(ir).is_none();
        let Some(tensor) = ty.as_tensor(ir).filter(is_numeric) else {
            return error(type_offset, "the type of a dense literal must be a tensor of numbers");
        };
        if !shape.is_empty() && shape != tensor.shape {
            return error(offset, format!("the literal has the shape {shape:?}, but its type has {:?}", tensor.shape));
        }
        let mut elements = match hex {
            Some(hex) => hex_elements(ir, &hex, tensor).or_else(|message| error(offset, message))?,
            None => literals.iter().map(|literal| literal.bits(ir, tensor.element)).collect::<Parsed<_>>()?,
        };
        if elements.iter().all(|&bits| bits == elements[0]) {
            elements = Elements::from_buf([elements[0]]);
        }
        Ok(AttrKind::Dense { elements, ty })
    }

    /// Appends the numbers of a nested list, and returns its shape.
    fn dense_list(&mut self, literals: &mut SmallVec<[Literal<'a>; 1]>) -> Parsed<Dims> {
        if !self.eat("[") {
            literals.push(self.literal()?);
            return Ok(Dims::new());
        }
        let mut shape = self.nested(|p| p.dense_list(literals))?;
        let mut length = 1;
        while self.eat(",") {
            let offset = self.offset();
            if self.nested(|p| p.dense_list(literals))? != shape {
                return error(offset, "the rows of a dense literal must all have one shape");
            }
            length += 1;
        }
        self.expect("]")?;
        shape.insert(0, length);
        Ok(shape)
    }
}

impl Literal<'_> {
    fn bits(self, ir: &Ir, ty: Type) -> Parsed<u64> {
        let fail = |problem: &str| error(self.offset, problem.replace("TYPE", &ty.display(ir)));
        let hex = self.digits.strip_prefix("0x");
        let magnitude = hex.map_or_else(|| self.digits.parse(), |digits| u64::from_str_radix(digits, 16)).ok();
        let (width, signedness) = match *ty.kind(ir) {
            _ if matches!(self.digits, "true" | "false") => {
                return if ty == Type::I1 { Ok((self.digits == "true").into()) } else { fail("a boolean is no TYPE") };
            }
            TypeKind::Float(kind) if hex.is_some() => {
                return match magnitude.filter(|bits| !self.negative && bits >> (kind.bits() - 1) <= 1) {
                    Some(bits) => Ok(bits),
                    None => fail("a hexadecimal float must be the bits of an TYPE, with no sign"),
                };
            }
            TypeKind::Float(kind) => {
                return match self.digits.parse::<f64>() {
                    Ok(value) if self.digits.contains('.') => {
                        Ok(float::encode(kind, if self.negative { -value } else { value }))
                    }
                    _ => fail("unexpected decimal integer literal for an TYPE; add a trailing dot to make it a float"),
                };
            }
            TypeKind::Int { .. } | TypeKind::Index if self.digits.contains('.') => {
                return fail("a floating-point literal is not valid for TYPE");
            }
            TypeKind::Int { bits, signedness } => (bits, signedness),
            TypeKind::Index => (64, Signedness::Signed),
            _ => return fail("a number cannot have the type TYPE"),
        };
        let (mask, sign_bit) = (u64::MAX >> (64 - width), 1 << (width - 1));
        let largest = match (self.negative, signedness) {
            (true, Signedness::Unsigned) => 0,
            (true, _) => sign_bit,
            (false, Signedness::Signed) => sign_bit - 1,
            (false, _) => mask,
        };
        match magnitude.filter(|&magnitude| magnitude <= largest) {
            Some(magnitude) if self.negative => Ok(magnitude.wrapping_neg() & mask),
            Some(magnitude) => Ok(magnitude),
            None => fail("integer constant out of range for TYPE"),
        }
    }
}

/// The elements' bytes, least significant first. Booleans are packed eight to a byte, or take one each.
fn hex_elements(ir: &Ir, hex: &str, tensor: &TensorType) -> Result<Elements, String> {
    let bytes = hex.strip_prefix("0x").and_then(|digits| digits.as_bytes().chunks(2).map(hex_byte).collect());
    let bytes: Vec<u8> = bytes.ok_or("expected a string of pairs of hexadecimal digits that starts with `0x`")?;
    let (count, size) = (tensor.element_count() as usize, tensor.element.element_bytes(ir) as usize);
    if tensor.element == Type::I1 && bytes.len() == count.div_ceil(8) {
        return Ok((0..count).map(|index| u64::from(bytes[index / 8] >> (index % 8) & 1)).collect());
    }
    if bytes.len() != size && bytes.len() != size * count {
        return Err(format!("the literal has {} bytes, but its type needs {}", bytes.len(), size * count));
    }
    let mask = u64::MAX >> (64 - tensor.element.element_bits(ir));
    let element = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)) & mask;
    Ok(bytes.chunks(size).map(element).collect())
}
