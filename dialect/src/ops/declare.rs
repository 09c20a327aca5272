//! The macro through which each op is declared once.

/// Declares ops: for each a typed view with accessors and `build`, and the [`OpDef`](super::OpDef) that the parser,
/// the printer and the verifier read.
///
/// Operand and result groups are `One`, `Optional` or `Many`. An attribute is `accessor: RustType = "name"`. Those
/// under `attrs` are required and are arguments of `build`; those under `options` read as their type's default when
/// absent, and may name a setter. `build` takes the result types, the operands, the required attributes and the
/// successors, in this order, and makes the regions empty.
///
/// The header `$ name;` names a macro that passes this file's ops on to the one `Opcode` enum.
macro_rules! ops {
    ($d:tt $list:ident; $(
        $(#[$doc:meta])*
        $view:ident = $name:literal {
            $(operands: [$($operand:ident: $operand_arity:ident),*],)?
            $(results: [$($result:ident: $result_arity:ident),*],)?
            $(attrs: [$($attr:ident: $attr_type:ty = $attr_name:literal),*],)?
            $(options: [$($option:ident $(/ $setter:ident)?: $option_type:ty = $option_name:literal),* $(,)?],)?
            $(successors: [$($successor:ident),*],)?
            $(regions: [$($region:ident),*],)?
            traits: [$($trait:ident),*] $(,)?
        }
    )*) => {
        macro_rules! $list {
            ([$d next:ident $d($d rest:ident)*] $d($d seen:ident)*) => {
                $d next! { [$d($d rest)*] $d($d seen)* $($view)* }
            };
        }

        $(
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
                pub(super) const DEF: OpDef = OpDef {
                    name: $name,
                    operands: &[$($(Group { name: stringify!($operand), arity: Arity::$operand_arity }),*)?],
                    results: &[$($(Group { name: stringify!($result), arity: Arity::$result_arity }),*)?],
                    attrs: &[
                        $($(AttrDef { name: $attr_name, form: <$attr_type>::FORM, required: true },)*)?
                        $($(AttrDef { name: $option_name, form: <$option_type>::FORM, required: false },)*)?
                    ],
                    successors: &[$($(stringify!($successor)),*)?],
                    regions: &[$($(stringify!($region)),*)?],
                    traits: Traits::empty()$(.union(Traits::$trait))*,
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
        )*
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
        }
    };
}
