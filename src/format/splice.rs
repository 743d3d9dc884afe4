//! Sets one value in a JSON record, leaving every other byte as it was.

use super::json::{Key, Problem, child, members, opening, skip_value};

/// Appends `record`, which has been checked, with `value` (JSON) at `key`. Missing parents are made
/// and a null one is replaced; any other parent that is not an object is a problem.
pub fn splice(record: &[u8], key: &Key, value: &[u8], out: &mut Vec<u8>) -> Result<(), Problem> {
    let mut place = opening(record)..record.len();
    let mut path: Vec<&str> = key.0.split('.').collect();
    if path.len() > 1 && child(record, place.start, &key.0).is_some() {
        path = vec![&key.0];
    }
    let mut rest = &path[..];
    while let Some(found) = rest.first().and_then(|part| child(record, place.start, part)) {
        (place, rest) = (found, &rest[1..]);
    }
    let extends = !rest.is_empty() && &record[place.clone()] != b"null";
    let mut opener = "{";
    if extends {
        let mut last = None;
        let closed = members(record, place.start, |_, at| skip_value(record, at, 0).inspect(|&end| last = Some(end)));
        if closed.is_err() {
            let parent = path[..path.len() - rest.len()].join(".");
            return Err(Problem::new(format!(
                "cannot add {:?}: {parent:?} is not an object; choose another --annotate-key",
                key.0
            )));
        }
        opener = if last.is_some() { "," } else { "" };
        let at = last.unwrap_or(place.start + 1);
        place = at..at;
    }
    out.extend_from_slice(&record[..place.start]);
    for part in rest {
        out.extend_from_slice(std::mem::replace(&mut opener, "{").as_bytes());
        let _ = serde_json::to_writer(&mut *out, part);
        out.push(b':');
    }
    out.extend_from_slice(value);
    out.resize(out.len() + rest.len() - usize::from(extends), b'}');
    out.extend_from_slice(&record[place.end..]);
    Ok(())
}
