// measure_upright.wgsl: an entry of box_iou.
#import boxes/iou/all_pairs, boxes/iou/upright

var<storage, read> row_boxes: array<vec4<u32>>;
var<storage, read> column_boxes: array<vec4<u32>>;

fn measure(row: u32, column: u32) -> u32 {
    return iou_or_zero(row_boxes[row], column_boxes[column]);
}
