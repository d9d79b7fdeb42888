// measure_rotated.wgsl: an entry of box_iou_rotated.
#import boxes/iou/all_pairs, boxes/iou/rotated

var<storage, read> row_boxes: array<array<u32, 5>>;
var<storage, read> column_boxes: array<array<u32, 5>>;

fn from_values(values: array<u32, 5>) -> Rotated {
    return rotated_box(vec4(values[0], values[1], values[2], values[3]), values[4]);
}

fn measure(row: u32, column: u32) -> u32 {
    let a = from_values(row_boxes[row]);
    let b = from_values(column_boxes[column]);
    if !a.has_area || !b.has_area {
        return 0u;
    }
    return bitcast<u32>(overlap_of(a, b)[params.wants_common_area]);
}
