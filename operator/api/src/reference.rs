//! The object reference in docs/, generated from the schemas.

use std::fmt::{self, Write};

use busway_model::{DURATION_RANGES, TimeSpan};
use serde_json::Value;

use crate::{API_VERSION, Kind, crd};

pub fn markdown() -> Result<String, fmt::Error> {
    let mut page = format!(
        "# Object reference\n\n<!-- Generated from the types by `busway crds --markdown`. -->\n\n\
         Every object has `apiVersion: {API_VERSION}`, and `kubectl get servicebus` lists them all. Durations are \
         written like `30s`, `1h30m` or `14d`, or in ISO 8601, and are compared by value. *Fixed* fields cannot \
         change once the object is provisioned. [Working with objects](objects.md) has the behaviour that the kinds share.\n"
    );
    for kind in Kind::ALL {
        let short_name = text(&crd::definition(kind)["spec"]["names"]["shortNames"][0]);
        writeln!(page, "\n## {kind}\n\n{} Short name: `{short_name}`.", text(&crd::schema(kind)["description"]))?;
        table(&mut page, "spec", crd::spec_schema(kind))?;
    }
    writeln!(page, "\n## Status\n\nThe same for every kind.")?;
    table(&mut page, "status", &crd::schema(Kind::Queue)["properties"]["status"])?;
    Ok(page)
}

fn table(page: &mut String, root: &str, schema: &Value) -> fmt::Result {
    writeln!(page, "\n| Field of `{root}` | Value | Meaning |\n|---|---|---|")?;
    rows(page, "", schema)
}

fn rows(page: &mut String, prefix: &str, schema: &Value) -> fmt::Result {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{prefix}{name}");
        let required = schema["required"].as_array().is_some_and(|required| required.iter().any(|other| other == name));
        let notes = [(required, ", required"), (crd::fixed_fields().any(|fixed| fixed == path), ", fixed")];
        let notes: String = notes.iter().filter(|(holds, _)| *holds).map(|(_, note)| *note).collect();
        writeln!(page, "| `{path}` | {}{notes} | {} |", value(name, field), text(&field["description"]))?;
        rows(page, &format!("{path}."), field)?;
        rows(page, &format!("{path}[]."), &field["items"])?;
    }
    Ok(())
}

fn value(name: &str, schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return choices.iter().map(|choice| format!("`{}`", text(choice))).collect::<Vec<_>>().join(", ");
    }
    match (DURATION_RANGES.iter().find(|range| range.field == name), schema["type"].as_str()) {
        (Some(range), _) if range.longest == TimeSpan::MAX => format!("duration from `{}`", range.shortest),
        (Some(range), _) => format!("duration, `{}` to `{}`", range.shortest, range.longest),
        (None, Some("array")) => format!("list of {}", value(name, &schema["items"])),
        (None, Some("object")) if schema.get("additionalProperties").is_some() => "map of strings".to_owned(),
        (None, Some(other)) => other.to_owned(),
        (None, None) => "reserved".to_owned(),
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
