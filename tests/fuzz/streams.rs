//! No stream of any kind makes its reader panic. tests/stored/v1 has good seeds.
#![no_main]

use dedupipe::format::catalog::{Catalog, Kind, Part};
use dedupipe::format::numbering::Numbering;
use dedupipe::format::records::{Edge, Member, read_keys, read_rank};

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    for kind in [Kind::Keys, Kind::Edges, Kind::Clusters] {
        let (mut catalog, mut row, mut out) = (Catalog::new(kind), Vec::new(), Vec::new());
        let _ = stream.split(|&byte| byte == b'\n').try_for_each(|line| {
            row.clear();
            if line.starts_with(b"#") {
                return catalog.absorb(line);
            }
            let header = catalog.header()?;
            match kind {
                Kind::Keys => read_rank(header, read_keys(&catalog, &header.recipe, line, &mut row)?, &mut row)?,
                Kind::Edges => {
                    Edge::read(&catalog, line, &mut row).map(|()| Edge::of(&row).write(&catalog, &mut out))?
                }
                Kind::Clusters => Member::read(&catalog, line, &mut row)?,
            }
            let (document, numbering) =
                (catalog.resolve(line.split(|&byte| byte == b'\t').next().unwrap())?, Numbering::new(&catalog)?);
            assert_eq!(numbering.document(numbering.number(document)?.0).0, document);
            Ok(())
        });
        let _ = (catalog.check_parts(), catalog.write_header(kind, Part::WHOLE, &mut out));
    }
});
