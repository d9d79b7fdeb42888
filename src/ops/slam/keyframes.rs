//! The checks of the arguments that the whole family takes.

use crate::error::{Result, require, within_limit};
use crate::ops::room::check_upload;
use crate::runtime::Device;

/// Their poses fit WebGPU's default binding.
const MAX_FRAMES: usize = 1 << 22;

/// One workgroup takes a whole map for `frame_distance`.
const MAX_PIXELS: usize = 1 << 23;

/// The sizes of `poses` and `disps`.
#[derive(Clone, Copy)]
pub struct Keyframes {
    pub poses: usize,
    pub maps: usize,
    pub height: usize,
    pub width: usize,
}

impl Keyframes {
    pub fn check([poses, disps, intrinsics]: [&[usize]; 3]) -> Result<Self> {
        require!(matches!(poses, [_, 7]), "poses must have the shape [N, 7], but have {poses:?}");
        require!(disps.len() == 3, "disps must have the shape [N, H, W], but have {disps:?}");
        require!(intrinsics == [4], "intrinsics must have the shape [4], but have {intrinsics:?}");
        let sizes = Self { poses: poses[0], maps: disps[0], height: disps[1], width: disps[2] };
        within_limit("the number of poses", sizes.poses, MAX_FRAMES)?;
        within_limit("the number of maps in disps", sizes.maps, MAX_FRAMES)?;
        let pixels = sizes.height.max(1).saturating_mul(sizes.width.max(1));
        within_limit("the number of pixels in one map of disps", pixels, MAX_PIXELS)?;
        check_upload("disps", disps)?;
        Ok(sizes)
    }

    pub fn pixels(self) -> usize {
        self.height * self.width
    }

    /// The frames that have both a pose and a map.
    pub fn frames(self) -> usize {
        self.poses.min(self.maps)
    }

    pub fn check_frames(self, name: &str, frames: &[usize]) -> Result<()> {
        let Self { poses, maps, .. } = self;
        let stray = frames.iter().position(|&frame| frame >= self.frames());
        let (entry, frame) = stray.map_or((0, 0), |entry| (entry, frames[entry]));
        require!(
            stray.is_none(),
            "{name} must each name one of the {poses} poses and of the {maps} disps, but entry {entry} is {frame}"
        );
        Ok(())
    }

    pub fn check_edges(self, ii: &[usize], jj: &[usize]) -> Result<()> {
        require!(ii.len() == jj.len(), "ii and jj must be equally long, but have {} and {}", ii.len(), jj.len());
        self.check_frames("ii", ii)?;
        self.check_frames("jj", jj)
    }

    /// Refuses what is past this device's buffers. The op's widest array has `channels` floats for each pixel.
    pub fn check_room(self, device: &Device, channels: usize) -> Result<()> {
        device.check_fits("poses", &[self.poses, 7, 4])?;
        device.check_fits(format_args!("{channels} floats for each pixel of disps"), &[channels, self.pixels(), 4])
    }
}
