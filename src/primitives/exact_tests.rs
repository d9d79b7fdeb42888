//! `exact.wgsl` against the CPU's own arithmetic.

use super::THREADS;
use super::testing::{device, download, scrambled, upload};
use crate::runtime::kernel;
use crate::wgsl::tests::exact::Params as PairParams;

kernel!(ARITHMETIC: PairParams = "tests/exact");

#[test]
fn rounds_every_operation_as_the_cpu_does() {
    let edges =
        [0, 1, 2, 0x7f_ffff, 0x80_0000, 0x3f00_0000, 0x3f7f_ffff, 0x3f80_0000, 0x7f7f_ffff, 0x7f80_0000, 0x7fc0_0000];
    let edges: Vec<u32> = edges.into_iter().flat_map(|bits| [bits, bits | 1 << 31]).collect();
    let mut pairs: Vec<[u32; 2]> = edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b])).collect();
    for index in 0..100_000 {
        let [a, b] = [2 * index, 2 * index + 1].map(scrambled);
        // Any two, near exponents, near values, short significands (for ties), and a subnormal.
        pairs.extend([[a, b], [a, a ^ (b & 0x87ff_ffff)], [a, a ^ (b & 0x8000_00ff)]]);
        pairs.extend([[a & !0x7ff, b & !0x7ff], [a & 0x807f_ffff, b], [a, edges[index % edges.len()]]]);
    }
    let (input, output) = (upload(&pairs), upload(&vec![[0_u32; 4]; pairs.len()]));
    let mut recording = device().record();
    let arithmetic =
        ARITHMETIC.with(PairParams { count: pairs.len() as u32 }).read("pairs", &input).write("results", &output);
    arithmetic.run(&mut recording, pairs.len().div_ceil(THREADS)).unwrap();
    recording.finish().unwrap();

    let comparable = |value: f32| (!value.is_nan()).then_some(value.to_bits());
    for (pair, got) in pairs.iter().zip(download::<[f32; 4]>(&output, pairs.len())) {
        let [a, b] = pair.map(f32::from_bits);
        let wanted = [a + b, a * b, a / b, (pair[0] >> 1) as f32];
        assert_eq!(got.map(comparable), wanted.map(comparable), "sum, product, quotient and count of {pair:08x?}");
    }
}
