// put_link.wgsl: writes a link to the table, whose entries must start as NONE, and its site to the output.

@group(0) @binding(6) var<storage, read_write> table: array<u32>;
@group(0) @binding(7) var<storage, read_write> out_coords: array<u32>;

fn put_link(link: Link, row: u32, out_row: u32) {
    let offset = link.offset - params.first_offset;
    if offset < params.offsets {
        table[offset * params.rows + row] = out_row;
    }
    // Every link of a site writes the same values here, which costs less than choosing one of them.
    if out_row - params.first_out_row < params.out_rows {
        let start = (out_row - params.first_out_row) * (axes() + 1u);
        out_coords[start] = link.site.batch;
        out_coords[start + 1u] = link.site.at.x;
        if axes() > 1u { out_coords[start + 2u] = link.site.at.y; }
        if axes() > 2u { out_coords[start + 3u] = link.site.at.z; }
        if axes() > 3u { out_coords[start + 4u] = link.site.at.w; }
    }
}
