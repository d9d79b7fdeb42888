// spans_rotated.wgsl: which map rows and columns a rotated ROI may read.
#import common/trigonometry, roi/frame, roi/tiles_rotated

fn may_read(roi: u32, is_y: bool, first: u32, last: u32) -> bool {
    let frame = frame_of(roi);
    let axis = u32(is_y);
    let centre = frame.centre[axis];
    // A sample reads the pixels within 1 of it. The rest allows for rounding.
    let reach = 1.001 * turned_reach(abs(frame.start), frame.direction)[axis] + 1.1;
    return all(frame.samples > vec2(0u)) && centre - reach <= f32(last) && f32(first) <= centre + reach;
}
