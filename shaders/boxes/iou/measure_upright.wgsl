// measure_upright.wgsl: an entry of box_iou.

@group(0) @binding(2) var<storage, read> row_boxes: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read> column_boxes: array<vec4<u32>>;

fn measure(row: u32, column: u32) -> u32 {
    return iou_or_zero(row_boxes[row], column_boxes[column]);
}
