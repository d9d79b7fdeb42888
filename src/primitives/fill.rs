use std::ops::Range;

use super::THREADS;
use crate::error::Result;
use crate::runtime::{Buffer, Recording, kernel};
use crate::wgsl::primitives::fill::Params as FillParams;

kernel!(FILL: FillParams = "primitives/fill");

/// Sets a range of words, and up to three more at either end, to `value`.
///
/// It is a kernel because a transfer command would end the compute pass.
pub(crate) fn fill(recording: &mut Recording, buffer: &Buffer, words: Range<usize>, value: u32) -> Result<()> {
    let quads = words.start / 4..words.end.div_ceil(4);
    let params = FillParams { first_quad: quads.start as u32, quads: quads.len() as u32, value };
    FILL.with(params).write("output", buffer).run(recording, quads.len().div_ceil(THREADS))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{device, download, upload};

    #[test]
    fn fills_whole_quads_and_no_more() {
        let buffer = upload(&[1_u32; 2000]);
        let mut recording = device().record();
        super::fill(&mut recording, &buffer, 10..1029, 7).unwrap();
        recording.finish().unwrap();
        assert_eq!(download::<u32>(&buffer, 2000), [vec![1; 8], vec![7; 1024], vec![1; 968]].concat());
    }
}
