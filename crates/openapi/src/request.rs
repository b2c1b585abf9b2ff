//! A call's arguments as the HTTP request that its operation prescribes.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, COOKIE};
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::value::RawValue;
use tollgate_tool::Arguments;

use crate::RequestError;
use crate::body::BODY;
use crate::datum::{Datum, Members};
use crate::form::{Field, Form};
use crate::operation::Operation;
use crate::parameter::{Location, Parameter};

/// What a template's own text may hold that a URL may not.
const NOT_IN_A_PATH: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'\\').add(b'{').add(b'}');

impl Operation {
    pub fn request(&self, arguments: &Arguments) -> Result<Request<Bytes>, RequestError> {
        let Datum::Object(given) = Datum::read(arguments.text()) else {
            unreachable!("arguments are an object");
        };
        let (mut query, mut cookies) = (self.server.query.clone(), String::new());
        let (mut headers, mut form) = (HeaderMap::new(), None);
        for parameter in &self.parameters {
            let Some(&value) = given.get(&parameter.argument) else { continue };
            match &parameter.location {
                Location::Path => {}
                Location::Query => self.append(&mut query, "&", parameter, value)?,
                Location::Cookie => self.append(&mut cookies, "; ", parameter, value)?,
                Location::Header(name) => {
                    let text = parameter.style.inline(&parameter.name, value, parameter.escape)?;
                    headers.insert(name, header_value(&parameter.argument, text)?);
                }
                &Location::Form { is_file } => {
                    let field = Field { style: Some(parameter.style), content_type: None, is_file };
                    let form = form.get_or_insert_with(|| Form::new(self.is_multipart));
                    form.add(&parameter.name, value, &field)?;
                }
            }
        }
        if !cookies.is_empty() {
            headers.insert(COOKIE, header_value("cookie", cookies)?);
        }
        if let Some(accept) = &self.accept {
            headers.insert(ACCEPT, accept.clone());
        }

        let content = match (&self.body, given.get(BODY)) {
            (Some(body), Some(value)) => Some(body.write(value)?),
            _ => form.map(Form::finish),
        };
        let mut request = Request::new(Bytes::new());
        if let Some((content_type, bytes)) = content {
            headers.insert(CONTENT_TYPE, header_value(BODY, content_type)?);
            *request.body_mut() = bytes.into();
        }
        // Some servers answer 411 to these methods without a length, which clients omit when it is 0.
        if request.body().is_empty()
            && [Method::POST, Method::PUT, Method::PATCH].contains(&self.method)
        {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.uri(&given, &query)?;
        *request.headers_mut() = headers;
        Ok(request)
    }

    fn uri(&self, given: &Members, query: &str) -> Result<Uri, RequestError> {
        let mut url = self.server.prefix.clone();
        for template in self.path.split('/').skip(1) {
            url.push('/');
            self.write_segment(&mut url, template, given)?;
        }
        if !query.is_empty() {
            url.extend(["?", query]);
        }
        Uri::try_from(url).map_err(|error| RequestError::Url(error.to_string()))
    }

    fn write_segment(
        &self,
        url: &mut String,
        mut template: &str,
        given: &Members,
    ) -> Result<(), RequestError> {
        let (start, mut filled_by) = (url.len(), None);
        while let Some((literal, rest)) = template.split_once('{')
            && let Some((name, rest)) = rest.split_once('}')
            && let Some(parameter) = self.parameter(&Location::Path, name)
        {
            let argument = &parameter.argument;
            let value =
                given.get(argument).ok_or(RequestError::argument(argument, "is required"))?;
            url.extend(utf8_percent_encode(literal, NOT_IN_A_PATH));
            url.push_str(&parameter.style.inline(name, value, parameter.escape)?);
            (template, filled_by) = (rest, Some(argument));
        }
        url.extend(utf8_percent_encode(template, NOT_IN_A_PATH));
        // Escaping cannot help here: servers read `%2E%2E` as `..` too.
        match (filled_by, &url[start..]) {
            (Some(argument), "" | "." | "..") => Err(RequestError::argument(
                argument,
                "is part of the path, so it cannot be empty, `.` or `..`",
            )),
            _ => Ok(()),
        }
    }

    fn append(
        &self,
        list: &mut String,
        separator: &str,
        parameter: &Parameter,
        value: &RawValue,
    ) -> Result<(), RequestError> {
        for (name, value) in parameter.style.pairs(&parameter.name, value, parameter.escape)? {
            // An exploded object's keys become names, and must not stand in for anything else.
            let plain = percent_decode_str(&name).decode_utf8_lossy();
            let is_taken = || {
                self.parameter(&parameter.location, &plain).is_some()
                    || (parameter.location == Location::Query && self.server.fixes(&plain))
            };
            if plain != parameter.name && is_taken() {
                let problem = format!("has the key `{plain}`, which is another parameter's name");
                return Err(RequestError::argument(&parameter.argument, problem));
            }
            list.extend([if list.is_empty() { "" } else { separator }, &name, "=", &value]);
        }
        Ok(())
    }

    fn parameter(&self, location: &Location, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|p| p.location == *location && p.name == name)
    }
}

fn header_value(argument: &str, text: String) -> Result<HeaderValue, RequestError> {
    HeaderValue::try_from(text).map_err(|_| {
        RequestError::argument(argument, "goes in a header, so it cannot hold a control character")
    })
}
