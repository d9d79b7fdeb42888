//! Tensors whose first axis counts images. A dispatch takes a batch of whole images, in one buffer of each tensor.

use std::ops::Range;

use crate::element::Element;
use crate::error::Result;
use crate::runtime::Buffer;
use crate::tensor::{Part, Tensor};

pub struct Images {
    parts: Vec<Part>,
    /// Of one image.
    elements: usize,
}

impl Images {
    /// The tensor must not be empty.
    pub fn of<T: Element>(tensor: &Tensor<T>) -> Result<Self> {
        let elements = tensor.shape()[1..].iter().product();
        Ok(Self { parts: tensor.parts("one image", elements)?, elements })
    }

    /// The buffer that holds a batch.
    pub fn buffer(&self, batch: &Range<usize>) -> &Buffer {
        &Part::holding(&self.parts, batch.start).buffer
    }

    /// The element of that buffer at which the batch starts.
    pub fn start(&self, batch: &Range<usize>) -> u32 {
        ((batch.start - Part::holding(&self.parts, batch.start).range.start) * self.elements) as u32
    }
}

/// Cuts `images` into batches of up to `most`.
pub fn batches<'a>(images: usize, most: usize, tensors: impl IntoIterator<Item = &'a Images>) -> Vec<Range<usize>> {
    let starts = tensors.into_iter().flat_map(|tensor| &tensor.parts).map(|part| part.range.start);
    let mut cuts: Vec<_> = starts.chain([images]).collect();
    cuts.sort_unstable();
    let most = most.clamp(1, images);
    let within = |cut: &[usize]| {
        let end = cut[1];
        (cut[0]..end).step_by(most).map(move |start| start..end.min(start + most))
    };
    cuts.windows(2).flat_map(within).collect()
}
