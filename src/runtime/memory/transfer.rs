//! Moving bytes between host and device.
//!
//! One thread copies memory far slower than the bus does, so a large transfer is cut into pieces that a few threads
//! take in turn. Each has a staging buffer, and copies while the others wait for the device.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering;

use bytemuck::Pod;
use parking_lot::Mutex;
use wgpu::MapMode;

use super::allocate::Memory;
use super::pool::Buffer;
use super::staging::{STAGING_BYTES, Staging};
use crate::error::Result;
use crate::fallible;
use crate::runtime::gpu::{Waiting, advise_huge_pages, block_on, share_work};

/// Below this, staging by wgpu costs less than a submission of our own.
const SMALL_WRITE_BYTES: usize = 1 << 20;

/// wgpu keeps the staging memory of small writes until the next submission, so one is made when there is this much.
const MAX_UNSUBMITTED_BYTES: usize = 16 << 20;

/// What wgpu and the driver spend on the smallest write.
const WRITE_OVERHEAD_BYTES: usize = 16 << 10;

/// The bytes to be written.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Contiguous(&'a [u8]),
    /// Their number, and a function that fills a slice with those from an offset on. Both are aligned to 4 bytes.
    Scattered(usize, &'a (dyn Fn(usize, &mut [u8]) + Sync)),
}

impl<'a> Source<'a> {
    fn len(self) -> usize {
        match self {
            Self::Contiguous(bytes) => bytes.len(),
            Self::Scattered(len, _) => len,
        }
    }

    /// Up to `most` bytes from `start` on, as their whole words and then the rest padded to a word.
    fn piece(self, start: usize, most: usize, scratch: &'a mut Vec<u32>) -> (&'a [u8], Option<[u8; 4]>) {
        let len = most.min(self.len() - start);
        let bytes = match self {
            Self::Contiguous(bytes) => &bytes[start..start + len],
            Self::Scattered(_, gather) => {
                scratch.resize(scratch.len().max(len.div_ceil(4)), 0);
                let bytes = &mut bytemuck::cast_slice_mut(scratch)[..len];
                gather(start, bytes);
                bytes
            }
        };
        let (words, rest) = bytes.split_at(len / 4 * 4);
        (words, (!rest.is_empty()).then(|| std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0))))
    }
}

impl Memory {
    /// Copies `source` to the start of `buffer`, ahead of all work that is submitted later.
    pub fn write(&self, buffer: &Buffer, source: Source<'_>) -> Result<()> {
        let (target, piece_bytes) = (&buffer.allocation().raw, Staging::bytes(&self.gpu));
        let at = |start: usize| buffer.allocation().offset + start as u64;
        let mut starts = (0..source.len()).step_by(piece_bytes);
        // A browser stages writes itself, and could not wait for a mapping here.
        let is_direct = source.len() <= SMALL_WRITE_BYTES || cfg!(target_family = "wasm");
        // A graph must hold the bytes itself.
        #[cfg(feature = "cuda")]
        let is_direct = is_direct || self.gpu.shares_streams && self.gpu.is_capturing()?;
        if is_direct {
            let mut scratch = vec![];
            return starts.try_for_each(|start| {
                self.write_through_queue(target, at(start), source.piece(start, piece_bytes, &mut scratch))
            });
        }
        let starts = Mutex::new(starts);
        let next = || starts.lock().next();
        let write_pieces = async |waiting| {
            let mut staging = self.take_staging(MapMode::Write)?;
            let mut scratch = std::mem::take(&mut staging.scratch);
            while let Some(start) = next() {
                let piece = source.piece(start, piece_bytes, &mut scratch);
                staging.upload(&self.gpu, piece, target, at(start), waiting).await?;
            }
            staging.scratch = scratch;
            self.give_back(staging);
            Ok(())
        };
        share_work(source.len().div_ceil(STAGING_BYTES), || block_on(write_pieces))
    }

    fn write_through_queue(&self, target: &wgpu::Buffer, start: u64, piece: (&[u8], Option<[u8; 4]>)) -> Result<()> {
        let (gpu, (words, rest)) = (&self.gpu, piece);
        gpu.attempt(|| {
            if !words.is_empty() {
                gpu.queue.write_buffer(target, start, words);
            }
            if let Some(word) = rest {
                gpu.queue.write_buffer(target, start + words.len() as u64, &word);
            }
            let cost = words.len() + WRITE_OVERHEAD_BYTES;
            if gpu.unsubmitted_bytes.fetch_add(cost, Ordering::Relaxed) > MAX_UNSUBMITTED_BYTES {
                gpu.unsubmitted_bytes.store(0, Ordering::Relaxed);
                gpu.queue.submit([]);
            }
        })
    }

    /// The elements of several runs, one after another.
    pub async fn read<T: Pod + Send>(&self, runs: &[Run<'_>], waiting: Waiting) -> Result<Vec<T>> {
        let total = runs.iter().map(|run| run.elements).sum();
        // Not zeroed first: that would take one thread as long as the transfer takes them all.
        let mut elements = fallible::with_capacity(total)?;
        let mut unassigned = &mut elements.spare_capacity_mut()[..total];
        advise_huge_pages(unassigned);
        let (piece_bytes, mut pieces) = (Staging::bytes(&self.gpu), vec![]);
        for run in runs {
            let (source, target);
            (source, (target, unassigned)) = (run.buffer.allocation(), unassigned.split_at_mut(run.elements));
            let starts = (source.offset + run.first_byte as u64..).step_by(piece_bytes);
            let targets = target.chunks_mut(piece_bytes / size_of::<T>());
            pieces.extend(targets.zip(starts).map(|(target, start)| (&source.raw, start, target)));
        }
        let pieces = Mutex::new(pieces);
        match waiting {
            Waiting::ThisThread => {
                let jobs = (total * size_of::<T>()).div_ceil(STAGING_BYTES);
                share_work(jobs, || block_on(|waiting| self.read_pieces(&pieces, waiting)))?;
            }
            Waiting::InBackground => self.read_pieces(&pieces, waiting).await?,
        }
        assert!(pieces.into_inner().is_empty());
        // SAFETY: the pieces cover the first `total` elements, each has been taken, and no download has failed.
        #[expect(unsafe_code)]
        unsafe {
            elements.set_len(total);
        }
        Ok(elements)
    }

    async fn read_pieces<T: Pod>(&self, pieces: &Mutex<Vec<Piece<'_, T>>>, waiting: Waiting) -> Result<()> {
        let staging = self.take_staging(MapMode::Read)?;
        let next = || pieces.lock().pop();
        while let Some((source, start, target)) = next() {
            let bytes = size_of_val(target);
            let copy = |read: &[u8]| {
                let elements = read.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned);
                target.iter_mut().zip(elements).for_each(|(slot, element)| _ = slot.write(element));
            };
            staging.download(&self.gpu, source, start, bytes, waiting, copy).await?;
        }
        self.give_back(staging);
        Ok(())
    }
}

/// Elements to be read from a buffer.
pub(crate) struct Run<'a> {
    pub buffer: &'a Buffer,
    /// A multiple of 4.
    pub first_byte: usize,
    pub elements: usize,
}

/// A buffer, an offset in it, and where the elements from there on go.
type Piece<'a, T> = (&'a wgpu::Buffer, u64, &'a mut [MaybeUninit<T>]);
