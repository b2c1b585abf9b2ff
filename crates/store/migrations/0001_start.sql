create table tollgate_documents (
    space text not null,
    key bytea not null,
    version bigint not null,
    value bytea not null,
    primary key (space, key)
);
create sequence tollgate_versions;

-- A commit to a followed space holds its row here, so revisions become visible in order.
create table tollgate_spaces (
    space text primary key,
    revision bigint not null
);

create table tollgate_changes (
    space text not null,
    revision bigint not null,
    keys bytea[] not null,
    primary key (space, revision)
);

-- The ledger's log passes through this table, so dead rows must not wait for it to double.
create table tollgate_journal (
    key bytea primary key,
    value bytea not null
) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 20000);

-- A process that joins gets a new incarnation. Once its row is gone, it is dead for good.
create table tollgate_nodes (
    incarnation bigint generated always as identity primary key,
    id text not null unique,
    roles text[] not null,
    address text not null,
    session_capacity bigint not null,
    sessions bigint not null default 0,
    draining boolean not null default false,
    seen_at timestamptz not null default clock_timestamp()
);

create table tollgate_shards (
    shard smallint primary key,
    epoch bigint not null default 0,
    owner bigint,
    -- What the last owner left for the next.
    parcel bytea,
    released_at timestamptz
);
insert into tollgate_shards (shard) select generate_series(0, 63);

-- A whole commit is one statement, so a client that stalls holds no lock. It gives the new
-- version, or the negated position of the first change whose condition fails.
-- `expected` is null for no condition and 0 for "absent". A null body deletes.
create function tollgate_commit(
    spaces text[], keys bytea[], bodies bytea[], expected bigint[],
    writes boolean[], followed boolean[], commits_kept bigint
) returns bigint language plpgsql as $$
declare
    failed bigint;
    new_version bigint;
    new_revision bigint;
    changed record;
begin
    -- Row locks cannot cover absent keys. These are taken in order, and are few enough for the
    -- server's lock table however many keys there are.
    perform pg_advisory_xact_lock(1953459308, bucket) from (
        select distinct hashtext(c.space || encode(c.key, 'hex')) & 1023 as bucket
        from unnest(spaces, keys) c (space, key) order by 1
    ) buckets;

    select min(c.n) into failed
    from unnest(spaces, keys, expected) with ordinality c (space, key, version, n)
    where c.version <> coalesce(
        (select d.version from tollgate_documents d where d.space = c.space and d.key = c.key), 0);
    if failed is not null then
        return -failed;
    end if;

    new_version := nextval('tollgate_versions');
    with last_words as (
        select distinct on (c.space, c.key) c.space, c.key, c.body
        from unnest(spaces, keys, bodies, writes) with ordinality c (space, key, body, writes, n)
        where c.writes order by c.space, c.key, c.n desc
    ), deleted as (
        delete from tollgate_documents d using last_words w
        where w.body is null and d.space = w.space and d.key = w.key
    )
    insert into tollgate_documents select w.space, w.key, new_version, w.body
    from last_words w where w.body is not null
    on conflict (space, key) do update set version = excluded.version, value = excluded.value;

    for changed in
        select c.space, array_agg(c.key) as keys
        from unnest(spaces, keys, followed) c (space, key, followed)
        where c.followed group by c.space order by c.space
    loop
        insert into tollgate_spaces as s values (changed.space, 1)
        on conflict (space) do update set revision = s.revision + 1
        returning s.revision into new_revision;
        insert into tollgate_changes values (changed.space, new_revision, changed.keys);
        delete from tollgate_changes c
        where c.space = changed.space and c.revision = new_revision - commits_kept;
    end loop;
    return new_version;
end
$$;
