//! Which line of its route's queue a request belongs to.

use super::{Caller, RequestView, Selector, selected::hash_selected};
use crate::{content::FieldHasher, operation::Id};

/// `None` if the request lacks one of the values, since it would otherwise hold up all others that lack it.
pub fn line_of(route: &str, order: &[Selector], caller: &Caller, request: &RequestView) -> Option<Id> {
    let mut hash = FieldHasher::new("line");
    hash.add(route).add(caller.identity);
    for selector in order {
        let values = Some(request.values(selector)).filter(|values| !values.is_empty())?;
        hash_selected(&mut hash, selector, &values);
    }
    Some(Id(hash.finish_short()))
}
