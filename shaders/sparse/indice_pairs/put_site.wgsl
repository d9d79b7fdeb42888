// put_site.wgsl: writes an output site to the kernel's `out_coords`, if the bound part has its row.
#import sparse/indice_pairs/sites

fn put_site(site: Site, out_row: u32) {
    if out_row - params.first_out_row < params.out_rows {
        let start = (out_row - params.first_out_row) * (axes() + 1u);
        out_coords[start] = site.batch;
        out_coords[start + 1u] = site.at.x;
        if axes() > 1u { out_coords[start + 2u] = site.at.y; }
        if axes() > 2u { out_coords[start + 3u] = site.at.z; }
        if axes() > 3u { out_coords[start + 4u] = site.at.w; }
    }
}
