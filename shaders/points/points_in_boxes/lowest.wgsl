// lowest.wgsl: the client of a search for the lowest box that holds a point.
#import points/search/rows_alone, points/tree/of_boxes

override QUADS: u32; // 1
