//! Between JSON and a component's values.

use serde_json::{Map, Number, Value};
use wasmtime::component::Val;

use super::shape::{Kind, Member, Shape, bounds};

/// The greatest whole number that an `f64` is sure not to have rounded.
const MAX_EXACT_FLOAT: f64 = ((1u64 << 53) - 1) as f64;

/// The fields of a record, or a function's arguments. An error names the field that does not fit.
pub(super) fn read_fields<'a>(
    fields: &'a [Member<Shape>],
    object: &'a Value,
) -> impl Iterator<Item = Result<Val, String>> {
    fields.iter().map(|field| {
        read(&field.holds, &object[&field.name]).map_err(|rest| format!("/{}{rest}", field.name))
    })
}

fn read(shape: &Shape, json: &Value) -> Result<Val, String> {
    let misfit = || " does not fit its type".to_owned();
    let boxed = |shape, json| read(shape, json).map(|value| Some(Box::new(value)));
    let named = |members: &[Member<()>], json: &Value| {
        let member = members.iter().find(|member| *json == member.name);
        member.map(|member| member.name.clone()).ok_or_else(misfit)
    };
    Ok(match (&shape.kind, json) {
        (Kind::Bool, Value::Bool(value)) => Val::Bool(*value),
        (Kind::Integer { signed, bits }, Value::Number(number)) => {
            integer(*signed, *bits, number).ok_or_else(misfit)?
        }
        (Kind::F32, _) => {
            let narrowed = json.as_f64().map(|value| value as f32);
            Val::Float32(narrowed.filter(|value| value.is_finite()).ok_or_else(misfit)?)
        }
        (Kind::F64, _) => Val::Float64(json.as_f64().ok_or_else(misfit)?),
        (Kind::Char, Value::String(text)) => Val::Char(text.parse().map_err(|_| misfit())?),
        (Kind::String, Value::String(text)) => Val::String(text.clone()),
        (Kind::List(item), Value::Array(items)) => {
            Val::List(items.iter().map(|json| read(item, json)).collect::<Result<_, _>>()?)
        }
        (Kind::Tuple(shapes), Value::Array(items)) if shapes.len() == items.len() => {
            let values = shapes.iter().zip(items).map(|(shape, json)| read(shape, json));
            Val::Tuple(values.collect::<Result<_, _>>()?)
        }
        (Kind::Record(fields), Value::Object(_)) => {
            let pairs = fields.iter().zip(read_fields(fields, json));
            let pairs = pairs.map(|(field, value)| Ok((field.name.clone(), value?)));
            Val::Record(pairs.collect::<Result<_, String>>()?)
        }
        (Kind::Variant(cases), _) => {
            let is_named = |case: &&Member<Option<Shape>>| match case.holds {
                Some(_) => json.get(&case.name).is_some(),
                None => *json == case.name,
            };
            let case = cases.iter().find(is_named).ok_or_else(misfit)?;
            let payload = case.holds.as_ref().map_or(Ok(None), |it| boxed(it, &json[&case.name]));
            Val::Variant(case.name.clone(), payload?)
        }
        (Kind::Enum(cases), _) => Val::Enum(named(cases, json)?),
        (Kind::Flags(flags), Value::Array(set)) => {
            Val::Flags(set.iter().map(|flag| named(flags, flag)).collect::<Result<_, _>>()?)
        }
        (Kind::Option(_), Value::Null) => Val::Option(None),
        (Kind::Option(some), _) if some.is_option() => {
            Val::Option(boxed(some, json.get("some").ok_or_else(misfit)?)?)
        }
        (Kind::Option(some), _) => Val::Option(boxed(some, json)?),
        (Kind::Result { ok, err }, _) => Val::Result(match (json.get("ok"), json.get("err")) {
            (Some(json), None) => Ok(ok.as_deref().map_or(Ok(None), |it| boxed(it, json))?),
            (None, Some(json)) => Err(err.as_deref().map_or(Ok(None), |it| boxed(it, json))?),
            _ => return Err(misfit()),
        }),
        _ => return Err(misfit()),
    })
}

fn integer(signed: bool, bits: u32, number: &Number) -> Option<Val> {
    // JSON Schema counts `2.0` as an integer.
    let whole = |float: &f64| float.fract() == 0.0 && float.abs() <= MAX_EXACT_FLOAT;
    let value = number.as_i128().or_else(|| Some(number.as_f64().filter(whole)? as i128))?;
    let (minimum, maximum) = bounds(signed, bits);
    (minimum.into()..=maximum.into()).contains(&value).then_some(match (signed, bits) {
        (true, 8) => Val::S8(value as i8),
        (true, 16) => Val::S16(value as i16),
        (true, 32) => Val::S32(value as i32),
        (true, _) => Val::S64(value as i64),
        (false, 8) => Val::U8(value as u8),
        (false, 16) => Val::U16(value as u16),
        (false, 32) => Val::U32(value as u32),
        (false, _) => Val::U64(value as u64),
    })
}

/// The error is what the value holds that JSON cannot.
pub(super) fn write(value: Val) -> Result<Value, String> {
    let number = |float: f64| Number::from_f64(float).ok_or_else(|| float.to_string());
    let only = |name: &str, payload: Option<Box<Val>>| {
        let json = payload.map_or(Ok(Value::Null), |payload| write(*payload))?;
        Ok::<_, String>(Value::Object(Map::from_iter([(name.into(), json)])))
    };
    Ok(match value {
        Val::Bool(value) => value.into(),
        Val::S8(value) => value.into(),
        Val::S16(value) => value.into(),
        Val::S32(value) => value.into(),
        Val::S64(value) => value.into(),
        Val::U8(value) => value.into(),
        Val::U16(value) => value.into(),
        Val::U32(value) => value.into(),
        Val::U64(value) => value.into(),
        // By way of its shortest text, or 0.1 would come out as 0.10000000149011612.
        Val::Float32(value) => number(value.to_string().parse().unwrap_or(value.into()))?.into(),
        Val::Float64(value) => number(value)?.into(),
        Val::Char(value) => value.to_string().into(),
        Val::String(text) | Val::Enum(text) | Val::Variant(text, None) => text.into(),
        Val::List(items) | Val::Tuple(items) => {
            items.into_iter().map(write).collect::<Result<_, _>>()?
        }
        Val::Record(fields) => {
            let members = fields.into_iter().map(|(name, value)| Ok((name, write(value)?)));
            members.collect::<Result<Map<_, _>, String>>()?.into()
        }
        Val::Variant(case, payload) => only(&case, payload)?,
        Val::Flags(flags) => flags.into(),
        Val::Option(None) => Value::Null,
        Val::Option(Some(some)) if matches!(*some, Val::Option(_)) => only("some", Some(some))?,
        Val::Option(Some(some)) => write(*some)?,
        Val::Result(Ok(payload)) => only("ok", payload)?,
        Val::Result(Err(payload)) => only("err", payload)?,
        _ => return Err("a handle".into()),
    })
}
