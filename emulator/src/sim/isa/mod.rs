//! The instruction set. Each instruction's syntax and meaning stand side by side: decoding it yields a closure.

mod arithmetic;
mod atomic;
mod barrier;
mod bits;
mod bulk;
mod collective;
mod compare;
mod control;
mod convert;
mod copy_async;
mod descriptor;
mod floating;
mod fragments;
mod load_store;
mod matrix;
mod mbarrier;
mod mma;
mod short_sum;
mod tcgen05;
mod tcgen05_mma;
mod tensor_map;
mod wgmma;

pub use tensor_map::encode_on_host;

use super::decoder::Decoder;
use super::program::Action;
use super::{Result, fault};

pub fn decode(d: &mut Decoder) -> Result<Action> {
    let mnemonic = d.mnemonic;
    match mnemonic {
        "add" | "sub" | "mul" | "mad" | "fma" | "div" | "rem" | "abs" | "neg" | "min" | "max" | "rcp" | "sqrt"
        | "rsqrt" | "ex2" | "lg2" | "sin" | "cos" | "tanh" | "copysign" | "mul24" | "mad24" | "sad" | "dp4a"
        | "addc" | "subc" | "madc" => {
            let ty = d.ty()?;
            match ty.format() {
                Some(format) => floating::decode(d, ty, format),
                None => arithmetic::decode(d, ty),
            }
        }
        "and" | "or" | "xor" | "not" | "cnot" | "lop3" | "shl" | "shr" | "shf" | "bfe" | "bfi" | "bfind" | "bmsk"
        | "szext" | "prmt" | "popc" | "clz" | "brev" => bits::decode(d),
        "mov" => bits::mov(d),
        "setp" => compare::setp(d),
        "set" => compare::set(d),
        "selp" => compare::selp(d),
        "testp" => compare::testp(d),
        "cvt" => convert::cvt(d),
        "cvta" => load_store::cvta(d),
        "mapa" => load_store::mapa(d),
        "ld" | "ldu" => load_store::load(d),
        "st" if d.flag("async") => bulk::store_async(d),
        "st" => load_store::store(d),
        "prefetch" | "prefetchu" => load_store::prefetch(d),
        "createpolicy" => load_store::create_policy(d),
        "atom" | "red" => atomic::decode(d),
        "shfl" => collective::shuffle(d),
        "vote" => collective::vote(d),
        "match" => collective::matching(d),
        "redux" => collective::reduce(d),
        "elect" => collective::elect(d),
        "activemask" => collective::active_mask(d),
        "bra" | "brx" | "ret" | "exit" | "trap" | "call" | "nanosleep" | "griddepcontrol" => control::decode(d),
        "bar" | "barrier" => barrier::barrier(d),
        "fence" | "membar" => barrier::fence(d),
        "setmaxnreg" => barrier::set_register_budget(d),
        "mbarrier" => mbarrier::decode(d),
        "cp" => {
            d.require(&["async"])?;
            let reduces = d.flag("reduce");
            if d.flag("bulk") {
                bulk::decode(d, reduces)
            } else if reduces {
                Err(unknown())
            } else {
                copy_async::decode(d)
            }
        }
        "tensormap" => tensor_map::decode(d),
        "tcgen05" => tcgen05::decode(d),
        "ldmatrix" | "stmatrix" => fragments::transfer(d),
        "movmatrix" => fragments::transpose(d),
        "mma" => mma::decode(d),
        "wgmma" => wgmma::decode(d),
        _ => Err(unknown()),
    }
}

fn unknown() -> super::SimError {
    fault!(Syntax, "the simulator does not know this instruction")
}
