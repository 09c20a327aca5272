//! Which encodings and locations get an alias, what it is called and where it is defined.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::Printer;
use crate::layout::{Encoding, EncodingKind};
use crate::{Attr, AttrKind, Ir, Loc, LocKind};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Aliased {
    Encoding(Encoding),
    SharedMemory,
    Opaque(Attr),
    Loc(Loc),
}

#[derive(Clone, Copy)]
struct Alias {
    /// The longest chain of aliases in its definition, itself included.
    depth: u32,
    /// Whether it is defined below the module: only ops' locations may be used before their definition.
    deferred: bool,
    /// Tells apart the aliases with one stem.
    number: u32,
}

#[derive(Default)]
pub struct Aliases {
    /// In the order of first use while collecting, and then in the order of definition.
    table: IndexMap<Aliased, Alias, FxBuildHasher>,
    pub collecting: bool,
    /// The greatest depth among the aliases met in the attribute that is being collected.
    deepest: u32,
}

impl Aliased {
    fn stem(self, ir: &Ir) -> Option<&'static str> {
        Some(match self {
            Self::SharedMemory => "smem",
            Self::Loc(_) => "loc",
            Self::Opaque(attr) => match attr.kind(ir) {
                AttrKind::Opaque { name, .. } if name.as_str(ir) == "llvm.loop_annotation" => "loop_annotation",
                AttrKind::Opaque { name, .. } if name.as_str(ir) == "llvm.loop_licm" => "loop_licm",
                _ => return None,
            },
            Self::Encoding(encoding) => match encoding.kind(ir) {
                EncodingKind::Blocked(_) => "blocked",
                EncodingKind::NvidiaMma(_) => "mma",
                EncodingKind::Linear(_) => "linear",
                EncodingKind::SwizzledShared(_) | EncodingKind::NvmmaShared(_) | EncodingKind::PaddedShared(_) => {
                    "shared"
                }
                EncodingKind::TensorMemory(_) => "tmem",
                EncodingKind::TensorMemoryScales { .. } => "tmem_scales",
                EncodingKind::Slice { .. } | EncodingKind::DotOperand(_) => return None,
            },
        })
    }
}

impl Aliases {
    pub fn collecting() -> Self {
        Self { collecting: true, ..Self::default() }
    }

    /// Orders as MLIR does: by depth, then by stem, then by first use.
    pub fn assign_names(&mut self, ir: &Ir) {
        self.collecting = false;
        self.table.sort_by_cached_key(|aliased, alias| (alias.depth, aliased.stem(ir)));
        let mut counts = rustc_hash::FxHashMap::default();
        for (aliased, alias) in &mut self.table {
            let count = counts.entry(aliased.stem(ir)).or_insert(0);
            (alias.number, *count) = (*count, *count + 1);
        }
    }
}

impl Printer<'_> {
    /// Writes the alias if there is one, or notes the first use of one.
    pub(super) fn alias(&mut self, aliased: Aliased) -> bool {
        let Some(stem) = aliased.stem(self.ir) else { return false };
        if self.aliases.collecting {
            self.collect(aliased);
            return true;
        }
        let Some(&Alias { number, .. }) = self.aliases.table.get(&aliased) else { return false };
        self.text("#");
        self.text(stem);
        if number > 0 {
            write!(self, "{number}");
        }
        true
    }

    fn collect(&mut self, aliased: Aliased) {
        if !self.aliases.table.contains_key(&aliased) {
            self.aliases.table.insert(aliased, Alias { depth: 1, deferred: false, number: 0 });
            if let Aliased::Opaque(attr) = aliased {
                let outer = std::mem::take(&mut self.aliases.deepest);
                self.opaque_in_full("#", attr);
                self.aliases.table[&aliased].depth += std::mem::replace(&mut self.aliases.deepest, outer);
            }
        }
        self.aliases.deepest = self.aliases.deepest.max(self.aliases.table[&aliased].depth);
    }

    /// Notes a location and those inside it, and returns its depth.
    pub(super) fn collect_loc(&mut self, loc: Loc, deferred: bool) -> u32 {
        let key = Aliased::Loc(loc);
        match self.aliases.table.get(&key) {
            Some(known) if deferred || !known.deferred => return known.depth,
            _ => self.aliases.table.insert(key, Alias { depth: 1, deferred, number: 0 }),
        };
        let inner = match *loc.kind(self.ir) {
            LocKind::Unknown | LocKind::File { .. } | LocKind::Name { child: Loc::UNKNOWN, .. } => 0,
            LocKind::Name { child, .. } => self.collect_loc(child, deferred),
            LocKind::CallSite { callee, caller } => {
                self.collect_loc(callee, deferred).max(self.collect_loc(caller, deferred))
            }
            LocKind::Fused { ref parts, metadata } => {
                self.aliases.deepest = 0;
                metadata.into_iter().for_each(|attr| self.attr(attr));
                let in_metadata = self.aliases.deepest;
                let depths = parts.iter().map(|&part| self.collect_loc(part, deferred));
                depths.fold(in_metadata, u32::max)
            }
        };
        self.aliases.table[&key].depth = inner + 1;
        inner + 1
    }

    pub(super) fn alias_definitions(&mut self, deferred: bool) {
        for index in 0..self.aliases.table.len() {
            let Some((&aliased, _)) = self.aliases.table.get_index(index).filter(|entry| entry.1.deferred == deferred)
            else {
                continue;
            };
            self.alias(aliased);
            self.text(" = ");
            match aliased {
                Aliased::Encoding(encoding) => self.encoding_in_full(encoding),
                Aliased::SharedMemory => self.text("#ttg.shared_memory"),
                Aliased::Opaque(attr) => self.opaque_in_full("#", attr),
                Aliased::Loc(loc) => self.list("loc(", [loc], Self::loc_in_full, ")"),
            }
            self.text("\n");
        }
    }
}
