//! `bilinear/` on a map that bilinear sampling must give back exactly.

use super::testing::{device, download, upload};
use crate::runtime::kernel;
use crate::wgsl::tests::bilinear::Params;

kernel!(SAMPLE: Params = "tests/bilinear");

#[test]
fn samples_a_bilinear_function_exactly_up_to_the_last_pixel() {
    let function = |[y, x]: [f32; 2]| 3.0 + 8.0 * y - 2.0 * x + x * y;
    let grid = |steps: usize| {
        (0..=2 * steps).flat_map(move |y| (0..=4 * steps).map(move |x| [y, x].map(|at| at as f32 / steps as f32)))
    };
    let (map, positions): (Vec<_>, Vec<_>) = (grid(1).map(function).collect(), grid(4).collect());
    let (map, input, output) = (upload(&map), upload(&positions), upload(&vec![[0_f32; 4]; positions.len()]));
    let mut recording = device().record();
    let sample = SAMPLE.with(Params { height: 3, width: 5, count: positions.len() as u32 }).read("map", &map);
    sample.read("positions", &input).write("samples", &output).run(&mut recording, 1).unwrap();
    recording.finish().unwrap();
    for (&at, got) in positions.iter().zip(download::<[f32; 4]>(&output, positions.len())) {
        assert_eq!(got, [function(at), function(at), function(at), at[1].fract()], "at {at:?}");
    }
}
