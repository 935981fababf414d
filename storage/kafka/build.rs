//! Compiles `channel.c` against the headers of the librdkafka that `rdkafka-sys` has built.

const SOURCE: &str = "src/native/channel.c";

fn main() {
    let root = std::env::var("DEP_RDKAFKA_ROOT").expect("rdkafka-sys builds librdkafka from its bundled source");
    println!("cargo::rerun-if-changed={SOURCE}");
    cc::Build::new().file(SOURCE).include(format!("{root}/src")).extra_warnings(false).compile("channel");
}
