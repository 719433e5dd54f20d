//! Lists, a page at a time.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::exchange::{Context, Outcome, Response, bad_request};

/// The query parameter that continues a list.
#[derive(Clone, Copy)]
pub(super) enum Cursor {
    Skip,
    SkipToken,
}

pub(super) fn page<T>(
    context: &Context,
    cursor: Cursor,
    items: impl Iterator<Item = T>,
    render: impl FnMut(T) -> Value,
) -> Outcome {
    let cursor_name = match cursor {
        Cursor::Skip => "$skip",
        Cursor::SkipToken => "$skipToken",
    };
    let skip = number(context, cursor_name, 0..=i32::MAX as usize)?.unwrap_or(0);
    let size = number(context, "$top", 1..=1000)?.unwrap_or(1000).min(context.behaviour.page_size.get());
    let mut rest = items.skip(skip);
    let mut body = json!({"value": rest.by_ref().take(size).map(render).collect::<Vec<_>>()});
    if rest.next().is_some() {
        let kept = context.query.iter().filter(|(name, _)| !name.eq_ignore_ascii_case(cursor_name) && name != "$top");
        let kept = form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).finish();
        let top = if matches!(cursor, Cursor::Skip) { format!("&$top={size}") } else { String::new() };
        let Context { origin, path, .. } = context;
        body["nextLink"] = format!("{origin}{path}?{kept}&{cursor_name}={}{top}", skip + size).into();
    }
    Ok(Response::json(200, body))
}

fn number(context: &Context, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>, Response> {
    let invalid = || bad_request(format!("{name} must be between {} and {}.", range.start(), range.end()));
    let parse = |text: &str| text.parse().ok().filter(|number| range.contains(number)).ok_or_else(invalid);
    context.parameter(name).map(parse).transpose()
}
