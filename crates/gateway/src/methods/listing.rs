//! `tools/list`.

use tollgate_tool::Reply;

use crate::call::{presentation, rate};
use crate::exchange::Exchange;
use crate::wire::answer::Outcome;
use crate::wire::params::Common;

pub(super) async fn list(exchange: &Exchange, params: &Common) -> Outcome {
    let visit = &exchange.visit;
    rate::call(visit, None).await?;
    super::refuse_cursor(params)?;
    let mut members = br#""tools":["#.to_vec();
    presentation::write_listing(&visit.identity, &mut members);
    members.pop_if(|last| *last == b',');
    members.extend(b"],");
    members.extend(Reply::object(&super::cacheable(visit, serde_json::json!({}))).members);
    Ok(Reply { members: members.into(), ..Reply::default() }.into())
}
