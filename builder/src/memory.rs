//! Loads, stores and atomic operations through pointers.

use warploom_dialect::ops::{
    AddPtr, AtomicCas, AtomicLoad, AtomicRmw, AtomicStore, CacheModifier, EvictionPolicy, Load, MemScope, MemSemantic,
    RmwKind, Store,
};
use warploom_dialect::{self as dialect, Type};

use crate::casts::Signs;
use crate::editor::Editor;
use crate::element::Kind;
use crate::literals::{Term, term};
use crate::{Builder, Element, Operand, Result, Value};

/// A public enum whose variants stand for those of one of the IR's.
macro_rules! mirrors {
    ($($(#[$doc:meta])* $name:ident = $inner:ident { $($(#[$case_doc:meta])* $case:ident = $inner_case:ident,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$case_doc])* $case,)*
        }

        impl $name {
            fn inner(self) -> $inner {
                match self {
                    $(Self::$case => $inner::$inner_case,)*
                }
            }
        }
    )*};
}
pub(crate) use mirrors;

mirrors! {
    /// One of PTX's cache operators.
    Cache = CacheModifier {
        /// `.ca`, for loads: keep it in all caches.
        All = Ca,
        /// `.cg`: keep it in L2, but not in L1.
        Global = Cg,
        /// `.cs`: it will be used only once.
        Streaming = Cs,
        /// `.cv`, for loads: fetch it again.
        Refetch = Cv,
        /// `.wb`, for stores.
        WriteBack = Wb,
        /// `.wt`, for stores.
        WriteThrough = Wt,
    }
    /// When a cache should give up what an access brings in.
    Eviction = EvictionPolicy {
        /// Before other lines.
        First = First,
        /// After other lines.
        Last = Last,
    }
    /// How an atomic operation orders the program's other accesses. The names mean what they do in Rust.
    Ordering = MemSemantic {
        /// Not at all.
        Relaxed = Relaxed,
        /// Later accesses stay after it.
        Acquire = Acquire,
        /// Earlier accesses stay before it.
        Release = Release,
        /// Both.
        AcqRel = AcqRel,
    }
    /// The threads for which an operation is atomic.
    Scope = MemScope {
        /// Those of the thread block.
        Block = Cta,
        /// Those of the GPU.
        Gpu = Gpu,
        /// Those of all GPUs and of the host.
        System = System,
    }
}

/// How an atomic operation combines its operand with what memory holds. Floats have `Add`, `Min`, `Max` and `Exchange`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are those of `Binary`")]
pub enum Atomic {
    Add,
    Min,
    Max,
    UnsignedMin,
    UnsignedMax,
    And,
    Or,
    Xor,
    /// The operand replaces it.
    Exchange,
}

/// Pointers with the options of an access through them. [`Value::access`] makes one.
///
/// ```
/// use warploom::ir::{Atomic, Element, Eviction, Ordering};
///
/// warploom::Module::build("greatest", |b| {
///     let (data, out) = (b.pointer_param("data", Element::I32, 16)?, b.pointer_param("out", Element::I32, 4)?);
///     let (count, indices) = (b.scalar_param("count", Element::I32, 1)?, b.arange(256));
///     let x = (data + indices).access().mask(indices.lt(count)).evict(Eviction::First).load_or(i32::MIN);
///     out.access().ordering(Ordering::Relaxed).atomic(Atomic::Max, x.max_along(0));
///     Ok(())
/// })?;
/// # Ok::<(), warploom::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Access<'m> {
    pointers: Value<'m>,
    mask: Option<Value<'m>>,
    cache: CacheModifier,
    eviction: EvictionPolicy,
    is_volatile: bool,
    ordering: Option<Ordering>,
    scope: Scope,
}

impl<'m> Access<'m> {
    /// Touches memory only where this `Bool` holds, and any earlier mask too.
    #[track_caller]
    pub fn mask(self, mask: Value<'m>) -> Self {
        let mask = if let Some(earlier) = self.mask { earlier & mask } else { mask };
        Self { mask: Some(mask), ..self }
    }

    /// The cache operator of a load or a store.
    pub fn cache(self, cache: Cache) -> Self {
        Self { cache: cache.inner(), ..self }
    }

    /// The eviction priority of a load or a store.
    pub fn evict(self, eviction: Eviction) -> Self {
        Self { eviction: eviction.inner(), ..self }
    }

    /// Makes a load read memory each time that it runs, as one in a spin loop must.
    pub fn volatile(self) -> Self {
        Self { is_volatile: true, ..self }
    }

    /// The ordering of an atomic operation, whose default is `AcqRel`. It also makes a load or a store atomic.
    pub fn ordering(self, ordering: Ordering) -> Self {
        Self { ordering: Some(ordering), ..self }
    }

    /// The scope of an atomic operation. The default is `Gpu`.
    pub fn scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// The ordering of an operation that both reads and writes.
    fn update_ordering(self) -> MemSemantic {
        self.ordering.unwrap_or(Ordering::AcqRel).inner()
    }

    /// What each pointer points to, and zero where the mask is false.
    #[track_caller]
    pub fn load(self) -> Value<'m> {
        self.load_or(0)
    }

    /// What each pointer points to, and `other` where the mask is false.
    #[track_caller]
    pub fn load_or(self, other: impl Into<Operand<'m>>) -> Value<'m> {
        let other = term(other);
        self.pointers.builder.make(|editor| editor.load(self, other))
    }

    /// Writes `value`, which has the type that the pointers point to, and is broadcast to their shape.
    #[track_caller]
    pub fn store(self, value: impl Into<Operand<'m>>) {
        let value = term(value);
        self.pointers.builder.effect(|editor| editor.store(self, value));
    }

    /// Combines `value` with what each pointer points to, atomically, and gives what was there before. Where the mask is
    /// false the result is undefined.
    #[track_caller]
    pub fn atomic(self, operation: Atomic, value: impl Into<Operand<'m>>) -> Value<'m> {
        let (builder, value) = (self.pointers.builder, term(value));
        let is_extreme = matches!(operation, Atomic::Min | Atomic::Max);
        let (float, bits) = match self.pointers.pointee() {
            Some(Element::F32) if is_extreme => (Element::F32, Element::I32),
            Some(Element::F64) if is_extreme => (Element::F64, Element::I64),
            _ => return builder.make(|editor| editor.atomic(self, operation, value)),
        };
        // The GPU has no atomic minimum or maximum of floats. Read as integers, positive floats keep their order, and
        // negative ones have the reverse order of unsigned integers, above all positive ones.
        let value = builder.make(|editor| editor.stored(self.pointers.raw, value)).bitcast(bits);
        let (as_bits, is_negative) = (Self { pointers: self.pointers.bitcast(bits), ..self }, value.lt(0));
        let reversed = if operation == Atomic::Max { Atomic::UnsignedMin } else { Atomic::UnsignedMax };
        let for_positive = as_bits.mask(!is_negative).atomic(operation, value);
        let for_negative = as_bits.mask(is_negative).atomic(reversed, value);
        is_negative.select(for_negative, for_positive).bitcast(float)
    }

    /// Writes `new` where memory holds `expected`, atomically, and gives what was there before. It can have no mask.
    #[track_caller]
    pub fn compare_exchange(self, expected: impl Into<Operand<'m>>, new: impl Into<Operand<'m>>) -> Value<'m> {
        let (pointers, expected, new) = (self.pointers.raw, term(expected), term(new));
        self.pointers.builder.make(|editor| {
            editor.ensure(self.mask.is_none(), || "`compare_exchange` can have no mask".into())?;
            let (expected, new) = (editor.stored(pointers, expected)?, editor.stored(pointers, new)?);
            let (ty, ordering, scope) = (new.ty(&editor.ir), self.update_ordering(), self.scope.inner());
            editor.make(|b| AtomicCas::build(b, ty, pointers, expected, new, ordering, scope).out(b.ir))
        })
    }
}

impl Editor {
    pub fn offset(&mut self, pointers: dialect::Value, elements: dialect::Value) -> Result<dialect::Value> {
        // The op reads its offset as signed, which would make `true` a step back.
        let is_bool = elements.element(&self.ir) == Type::I1;
        let elements = if is_bool { self.cast(elements, Type::I32, Signs::Signed)? } else { elements };
        let [pointers, elements] = self.in_one_shape([pointers, elements])?;
        self.make(|b| AddPtr::build(b, pointers.ty(b.ir), pointers, elements).out(b.ir))
    }

    fn loaded_type(&mut self, pointers: dialect::Value) -> Result<Type> {
        let pointee = self.pointee(pointers)?;
        Ok(pointers.ty(&self.ir).with_element(&mut self.ir, pointee))
    }

    fn load(&mut self, access: Access<'_>, other: Term) -> Result<dialect::Value> {
        let (mut pointers, mut masked) = (access.pointers.raw, None);
        if let Some(mask) = access.mask {
            let [spread, mask] = self.in_one_shape([pointers, mask.raw])?;
            let ty = self.loaded_type(spread)?;
            let other = self.typed(other, ty)?;
            let [spread, mask, other] = self.in_one_shape([spread, mask, other])?;
            (pointers, masked) = (spread, Some((mask, other)));
        }
        let (ty, (mask, other)) = (self.loaded_type(pointers)?, masked.unzip());
        if let Some(ordering) = access.ordering {
            let is_allowed = matches!(ordering, Ordering::Relaxed | Ordering::Acquire);
            self.ensure(is_allowed, || format!("a load can be `Relaxed` or `Acquire`, but not `{ordering:?}`"))?;
            let (ordering, scope) = (ordering.inner(), access.scope.inner());
            let loaded = self.make(|b| AtomicLoad::build(b, ty, pointers, mask, ordering, scope).out(b.ir))?;
            return masked.map_or(Ok(loaded), |(mask, other)| self.select([mask, loaded, other]));
        }
        self.make(|b| {
            let load = Load::build(b, ty, pointers, mask, other);
            load.set_cache(b.ir, access.cache);
            load.set_evict(b.ir, access.eviction);
            load.set_volatile(b.ir, access.is_volatile);
            load.out(b.ir)
        })
    }

    /// What is to be written through `pointers`, in their shape.
    fn stored(&mut self, pointers: dialect::Value, value: Term) -> Result<dialect::Value> {
        let ty = self.loaded_type(pointers)?;
        let value = self.typed(value, ty)?;
        self.ensure(value.element(&self.ir) == ty.element(&self.ir), || {
            let (value, pointers) = (self.type_of(value), self.type_of(pointers));
            format!("the `value` is {value}, but the pointers are {pointers}; convert it with `to`")
        })?;
        self.broadcast_like(value, ty)
    }

    fn mask(&mut self, access: Access<'_>) -> Result<Option<dialect::Value>> {
        let like = access.pointers.raw.ty(&self.ir);
        access.mask.map(|mask| self.broadcast_like(mask.raw, like)).transpose()
    }

    fn store(&mut self, access: Access<'_>, value: Term) -> Result<()> {
        let (mask, value) = (self.mask(access)?, self.stored(access.pointers.raw, value)?);
        if let Some(ordering) = access.ordering {
            let is_allowed = matches!(ordering, Ordering::Relaxed | Ordering::Release);
            self.ensure(is_allowed, || format!("a store can be `Relaxed` or `Release`, but not `{ordering:?}`"))?;
            let (pointers, ordering, scope) = (access.pointers.raw, ordering.inner(), access.scope.inner());
            return self.insert(|b| *AtomicStore::build(b, pointers, value, mask, ordering, scope)).map(drop);
        }
        let stored = self.insert(|b| {
            let store = Store::build(b, access.pointers.raw, value, mask);
            store.set_cache(b.ir, access.cache);
            store.set_evict(b.ir, access.eviction);
            *store
        });
        stored.map(drop)
    }

    fn atomic(&mut self, access: Access<'_>, operation: Atomic, value: Term) -> Result<dialect::Value> {
        let pointers = access.pointers.raw;
        let (mask, value) = (self.mask(access)?, self.stored(pointers, value)?);
        let kind = match (operation, self.kind(value)?) {
            (Atomic::Exchange, _) => RmwKind::Exchange,
            (Atomic::Add, Kind::Float) => RmwKind::FAdd,
            (_, Kind::Float) => {
                return Err(self.error(format!("there is no atomic {operation:?} of {}", self.type_of(value))));
            }
            (Atomic::Add, _) => RmwKind::Add,
            (Atomic::Min, _) => RmwKind::Min,
            (Atomic::Max, _) => RmwKind::Max,
            (Atomic::UnsignedMin, _) => RmwKind::UMin,
            (Atomic::UnsignedMax, _) => RmwKind::UMax,
            (Atomic::And, _) => RmwKind::And,
            (Atomic::Or, _) => RmwKind::Or,
            (Atomic::Xor, _) => RmwKind::Xor,
        };
        let (ty, ordering, scope) = (value.ty(&self.ir), access.update_ordering(), access.scope.inner());
        self.make(|b| AtomicRmw::build(b, ty, pointers, value, mask, kind, ordering, scope).out(b.ir))
    }
}

/// Memory. `pointers + n` moves pointers by `n` elements.
impl<'m> Value<'m> {
    /// An access through these pointers, which can be given a mask, cache hints and an ordering, and can be atomic.
    pub fn access(self) -> Access<'m> {
        Access {
            pointers: self,
            mask: None,
            cache: CacheModifier::None,
            eviction: EvictionPolicy::Normal,
            is_volatile: false,
            ordering: None,
            scope: Scope::Gpu,
        }
    }

    /// What each pointer points to.
    #[track_caller]
    pub fn load(self) -> Self {
        self.access().load()
    }

    /// What each pointer points to where `mask` holds. Elsewhere nothing is read, and the result is zero.
    #[track_caller]
    pub fn load_if(self, mask: Self) -> Self {
        self.access().mask(mask).load()
    }

    /// Writes `value` through each pointer.
    #[track_caller]
    pub fn store(self, value: impl Into<Operand<'m>>) {
        self.access().store(value);
    }

    /// Writes `value` through each pointer where `mask` holds.
    #[track_caller]
    pub fn store_if(self, mask: Self, value: impl Into<Operand<'m>>) {
        self.access().mask(mask).store(value);
    }
}

impl<'m> Builder<'m> {
    /// Pointers moved by a signed number of elements.
    #[track_caller]
    pub fn offset(&self, pointers: Value<'m>, elements: Value<'m>) -> Result<Value<'m>> {
        self.try_make(|editor| editor.offset(pointers.raw, elements.raw))
    }

    /// What each pointer points to.
    #[track_caller]
    pub fn load(&self, pointers: Value<'m>) -> Result<Value<'m>> {
        self.try_make(|editor| editor.load(pointers.access(), term(0)))
    }

    /// What each pointer points to where `mask` holds. Elsewhere nothing is read, and the result is `other`.
    #[track_caller]
    pub fn masked_load(&self, pointers: Value<'m>, mask: Value<'m>, other: Value<'m>) -> Result<Value<'m>> {
        let access = pointers.access().mask(mask);
        self.try_make(|editor| editor.load(access, term(other)))
    }

    /// Writes `value` through each pointer.
    #[track_caller]
    pub fn store(&self, pointers: Value<'m>, value: Value<'m>) -> Result<()> {
        self.attempt(|editor| editor.store(pointers.access(), term(value)))
    }

    /// Writes `value` through each pointer where `mask` holds.
    #[track_caller]
    pub fn masked_store(&self, pointers: Value<'m>, value: Value<'m>, mask: Value<'m>) -> Result<()> {
        let access = pointers.access().mask(mask);
        self.attempt(|editor| editor.store(access, term(value)))
    }
}
