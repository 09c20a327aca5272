//! The macro through which each op is declared once.

/// Declares ops: for each a typed view with accessors and `build`, and the [`OpDef`](super::OpDef) that the parser,
/// the printer and the verifier read. Several ops, separated by commas, may share one body.
///
/// - `operands`, `results`: groups, each `One`, `Optional` or `Many`.
/// - `attrs`: `accessor: RustType = "name"`. These are required, and are arguments of `build`.
/// - `options`: the same, but absent means the type's default, or the number after `or`. One may name a setter.
/// - `types`: a [`TypeRule`](super::TypeRule) for a group. The parser derives from them the types that the text omits.
/// - `syntax`: a format (see `text::format`). `custom` names a handwritten pair instead. With neither, the op is
///   written in generic form.
/// - `names`: what the printer calls each group of results, in place of a number.
/// - `verify`: a function of `verify::rules` that checks what `types` cannot say.
/// - `limits`: another such function, for what must hold if the op is to be compiled and not only read.
///
/// `build` takes the result types, the operands, the required attributes and the successors, in this order, and makes
/// the regions empty. The header `$ name;` names a macro that passes this file's ops on to the one `Opcode` enum.
macro_rules! ops {
    ($d:tt $list:ident; $($($(#[$doc:meta])* $view:ident = $name:literal),+ { $($body:tt)* })*) => {
        macro_rules! $list {
            ([$d next:ident $d($d rest:ident)*] $d($d seen:ident)*) => {
                $d next! { [$d($d rest)*] $d($d seen)* $($($view)+)* }
            };
        }

        $(family! { { $($body)* } $($(#[$doc])* $view = $name)+ })*
    };
}

macro_rules! family {
    ($body:tt $($(#[$doc:meta])* $view:ident = $name:literal)+) => {
        $(op! { $(#[$doc])* $view = $name $body })+
    };
}

macro_rules! op {
    (
        $(#[$doc:meta])*
        $view:ident = $name:literal {
            $(operands: [$($operand:ident: $operand_arity:ident),* $(,)?],)?
            $(results: [$($result:ident: $result_arity:ident),*],)?
            $(attrs: [$($attr:ident: $attr_type:ty = $attr_name:literal),* $(,)?],)?
            $(options: [
                $($option:ident $(/ $setter:ident)?: $option_type:ty = $option_name:literal $(or $default:literal)?),*
                $(,)?
            ],)?
            $(successors: [$($successor:ident),*],)?
            $(regions: [$($region:ident),*],)?
            $(types: [$($slot:ident: $rule:ident $(($other:ident))?),* $(,)?],)?
            $(syntax: $format:expr,)?
            $(custom: $custom:ident,)?
            $(names: [$($result_name:literal),*],)?
            $(verify: $($check:ident)::+,)?
            $(limits: $($limit:ident)::+,)?
            traits: [$($trait:ident),*] $(,)?
        }
    ) => {
        $(#[$doc])*
        #[doc = concat!("\n\n`", $name, "`")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $view(Op);

        impl OpView for $view {
            const OPCODE: Opcode = Opcode::$view;

            fn wrap(op: Op) -> Self {
                Self(op)
            }
        }

        impl std::ops::Deref for $view {
            type Target = Op;

            fn deref(&self) -> &Op {
                &self.0
            }
        }

        impl $view {
            pub(super) const DEF: OpDef = {
                #[allow(dead_code, non_camel_case_types, reason = "numbers the groups by their own names")]
                enum Slots {
                    $($($operand,)*)?
                    $($($result,)*)?
                }

                OpDef {
                    name: $name,
                    operands: &[$($(Group { name: stringify!($operand), arity: Arity::$operand_arity }),*)?],
                    results: &[$($(Group { name: stringify!($result), arity: Arity::$result_arity }),*)?],
                    attrs: &[
                        $($(AttrDef::required::<$attr_type>(stringify!($attr), $attr_name),)*)?
                        $($(AttrDef::option::<$option_type>(stringify!($option), $option_name)$(.or($default))?,)*)?
                    ],
                    successors: &[$($(stringify!($successor)),*)?],
                    regions: &[$($(stringify!($region)),*)?],
                    traits: Traits::empty()$(.union(Traits::$trait))*,
                    types: &[$($((Slots::$slot as Slot, TypeRule::$rule $((Slots::$other as Slot))?)),*)?],
                    syntax: first!(
                        $(Syntax::Format($format),)? $(Syntax::Custom(&crate::text::custom::$custom),)? Syntax::Generic,
                    ),
                    result_names: &[$($($result_name),*)?],
                    verify: first!($(|ir, op| crate::verify::rules::$($check)::+(ir, $view(op)),)? |_, _| Ok(()),),
                    limits: first!($(|ir, op| crate::verify::rules::$($limit)::+(ir, $view(op)),)? |_, _| Ok(()),),
                }
            };

            #[allow(clippy::too_many_arguments, reason = "one argument for each declared part")]
            pub fn build(
                b: &mut Builder<'_>,
                $($($result: group!($result_arity of Type),)*)?
                $($($operand: group!($operand_arity of Value),)*)?
                $($($attr: $attr_type,)*)?
                $($($successor: Block,)*)?
            ) -> Self {
                #[allow(unused_mut)]
                let mut new = NewOp::new(Opcode::$view);
                $($(new.result_types.extend_from_slice(group!($result_arity slice $result));)*)?
                $($(new.push_group(group!($operand_arity slice $operand));)*)?
                $($(new.successors.push($successor);)*)?
                $($(let $region = b.ir.new_region(); new.regions.push($region);)*)?
                let op = b.insert(new);
                $($(b.ir.set_attr(op, $attr_name, $attr);)*)?
                Self(op)
            }

            $(accessors!(operand_group, 0; $($operand: $operand_arity,)*);)?
            $(accessors!(result_group, 0; $($result: $result_arity,)*);)?
            $(indexed!(successors -> Block, 0; $($successor)*);)?
            $(indexed!(regions -> Region, 0; $($region)*);)?

            $($(pub fn $attr(self, ir: &Ir) -> $attr_type {
                self.0.get(ir, $attr_name).expect("a verified op has its required attributes")
            })*)?

            $($(
                pub fn $option(self, ir: &Ir) -> $option_type {
                    self.0.get(ir, $option_name).unwrap_or_default()
                }

                setter!($($setter)?: $option_type = $option_name);
            )*)?
        }
    };
}

macro_rules! first {
    ($first:expr, $($rest:expr,)*) => {
        $first
    };
}

/// The Rust type of a group, and its conversions to and from a slice.
macro_rules! group {
    (One of $item:ty) => { $item };
    (Optional of $item:ty) => { Option<$item> };
    (Many of $item:ty) => { &[$item] };
    (One slice $group:expr) => { &[$group] };
    (Optional slice $group:expr) => { $group.as_slice() };
    (Many slice $group:expr) => { $group };
    (One from $slice:expr) => { $slice[0] };
    (Optional from $slice:expr) => { $slice.first().copied() };
    (Many from $slice:expr) => { $slice };
}

macro_rules! accessors {
    ($read:ident, $index:expr;) => {};
    ($read:ident, $index:expr; $name:ident: $arity:ident, $($rest:tt)*) => {
        pub fn $name(self, ir: &Ir) -> group!($arity of Value) {
            group!($arity from self.0.$read(ir, $index))
        }

        accessors!($read, $index + 1; $($rest)*);
    };
}

macro_rules! indexed {
    ($read:ident -> $item:ty, $index:expr;) => {};
    ($read:ident -> $item:ty, $index:expr; $name:ident $($rest:ident)*) => {
        pub fn $name(self, ir: &Ir) -> $item {
            self.0.$read(ir)[$index]
        }

        indexed!($read -> $item, $index + 1; $($rest)*);
    };
}

/// An option at its default is stored as absent, so that equal ops have equal attributes.
macro_rules! setter {
    (: $ty:ty = $name:literal) => {};
    ($setter:ident: $ty:ty = $name:literal) => {
        pub fn $setter(self, ir: &mut Ir, value: $ty) {
            if value == <$ty>::default() { ir.remove_attr(self.0, $name) } else { ir.set_attr(self.0, $name, value) }
        }
    };
}

/// The end of the chain of lists: one enum of every op.
macro_rules! opcodes {
    ([] $($view:ident)*) => {
        /// Which op an [`Op`] is. Each variant has a typed view of the same name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Opcode {
            $($view),*
        }

        impl Opcode {
            pub const ALL: &[Opcode] = &[$(Opcode::$view),*];

            pub fn def(self) -> &'static OpDef {
                static DEFS: [OpDef; Opcode::ALL.len()] = [$($view::DEF),*];
                &DEFS[self as usize]
            }

            /// The op that the text calls `name`.
            pub fn named(name: &str) -> Option<Self> {
                static BY_NAME: std::sync::LazyLock<rustc_hash::FxHashMap<&str, Opcode>> =
                    std::sync::LazyLock::new(|| Opcode::ALL.iter().map(|&opcode| (opcode.name(), opcode)).collect());
                BY_NAME.get(name).copied()
            }
        }
    };
}
