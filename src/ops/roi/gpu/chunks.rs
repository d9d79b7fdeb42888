//! Cutting a job into pieces that each lie in one buffer of the ROIs and one of the output.

use std::ops::Range;

use crate::runtime::Buffer;
use crate::tensor::Part;

/// One buffer of the ROIs, and the slot in which kernels flag its bad rows.
pub struct RoiPart {
    pub part: Part,
    pub fault_slot: u32,
}

/// Some ROIs in all their channels, or one ROI in some.
pub struct Chunk<'a> {
    pub source: &'a RoiPart,
    pub rois: Range<usize>,
    pub channels: Range<usize>,
    /// The buffer of the output, or of its gradient.
    pub cells: &'a Buffer,
    /// Where channel 0 of the first ROI lies in `cells`, counted in channels. It wraps if that is an earlier buffer.
    pub offset: usize,
}

/// The most that one chunk may hold.
#[derive(Clone, Copy)]
pub struct Room {
    pub rois: usize,
    /// Summed over its ROIs.
    pub channels: usize,
}

/// `cells` are the parts of the output, with ranges that count the channels of all ROIs.
pub fn chunks<'a>(sources: &'a [RoiPart], cells: &'a [Part], channels: usize, room: Room) -> Vec<Chunk<'a>> {
    let mut chunks = vec![];
    for source in sources {
        let (mut roi, mut channel) = (source.part.range.start, 0);
        while roi < source.part.range.end {
            let at = roi * channels + channel;
            let part = Part::holding(cells, at);
            let fitting = part.range.end.saturating_sub(at).min(room.channels.max(1));
            // ROIs without channels take no room, but their batch indices are still checked.
            let whole = if channel > 0 { 0 } else { fitting.checked_div(channels).unwrap_or(usize::MAX) };
            let count = whole.min(room.rois).min(source.part.range.end - roi).max(1);
            let end = channels.min(channel + fitting);
            let offset = (roi * channels).wrapping_sub(part.range.start);
            chunks.push(Chunk { source, rois: roi..roi + count, channels: channel..end, cells: &part.buffer, offset });
            (roi, channel) = if end == channels { (roi + count, 0) } else { (roi, end) };
        }
    }
    chunks
}
