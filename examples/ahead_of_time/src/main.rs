const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/iota.ptx"));
/// What a launcher must know: see docs/launch.md.
const LAUNCH: &str = include_str!(concat!(env!("OUT_DIR"), "/iota.json"));

fn main() {
    println!("{PTX}{LAUNCH}");
}
