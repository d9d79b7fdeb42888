//! What a correlation needs to lie in one buffer each.

use super::backward::corner_keys;
use super::options::{Checked, Layout};
use crate::element::Float;
use crate::error::Result;
use crate::ops::correlation::lookup::Sizes;
use crate::ops::room::check_upload;
use crate::runtime::Device;

/// Edges may use few of the frames, so no output bounds the maps.
pub fn check_uploads([fmap1, fmap2]: [&[usize]; 2]) -> Result<()> {
    check_upload("fmap1", fmap1)?;
    check_upload("fmap2", fmap2)
}

/// For maps of `T`, and volumes, if any, of `V`.
pub fn check_pyramid<T: Float, V: Float>(device: &Device, checked: &Checked, by_volume: bool) -> Result<()> {
    let Layout { channels, image: [height, width], plane: [h, w], .. } = checked.layout;
    device.check_fits("one frame of fmap1", &[size_of::<T>(), channels, height, width])?;
    device.check_fits("one frame of fmap2", &[size_of::<T>(), channels, h, w])?;
    if by_volume && height * width > 0 && !checked.pairs.is_empty() {
        device.check_fits("one plane of a volume", &[size_of::<V>(), h, w])?;
        device.check_fits("the list of edges", &[16, checked.pairs.len()])?;
    }
    Ok(())
}

pub fn check_lookup(device: &Device, layout: &Layout, sizes: &Sizes, by_volume: bool) -> Result<()> {
    if by_volume {
        sizes.check_room_for_coords(device)
    } else if layout.channels > 0 {
        sizes.check_room_for_slabs(device)
    } else {
        Ok(())
    }
}

pub fn check_forward<T: Float>(device: &Device, checked: &Checked, sizes: &Sizes, by_volume: bool) -> Result<()> {
    check_pyramid::<T, f32>(device, checked, by_volume)?;
    check_lookup(device, &checked.layout, sizes, by_volume)
}

pub fn check_backward<T: Float>(device: &Device, checked: &Checked, sizes: &Sizes) -> Result<()> {
    let layout = &checked.layout;
    if sizes.output.contains(&0) || layout.channels == 0 {
        return Ok(());
    }
    check_forward::<T>(device, checked, sizes, false)?;
    device.check_fits("four channels of one frame of fmap1 in f32", &[16, layout.image_pixels()])?;
    device.check_fits("four channels of the levels of one frame of fmap2 in f32", &[16, layout.cells()])?;
    device.check_fits("an index of the cells of fmap2 for this radius", &[4, corner_keys(layout).saturating_add(1)])
}
