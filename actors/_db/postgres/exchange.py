"""The one statement in which a node records plain successes and claims its next jobs."""

from actors._db.session import AFTER_SUCCESS
from actors._db.tables import FORMAT

# The statement passes over a task that is locked. It locks no job that has ended, because whoever
# changes a running job has locked its task. `statements._matching` explains the arrays of one
# element.
_TEMPLATE = f"""
WITH given AS MATERIALIZED (
    SELECT ?::jsonb AS successes, ?::jsonb AS queues, ? AS due_by, ? AS notice, ? AS wake_up
),
ended AS MATERIALIZED (
    SELECT place - 1 AS place, value ->> 0 AS ended_id, (value -> 1)::bigint AS ended_added,
        (value -> 2)::bigint AS ended_number, (value -> 3)::bigint AS ended_claim,
        (value -> 4)::bigint AS finished_at, value ->> 5 AS result, 0::bigint AS ended_stage,
        value ->> 6 AS ended_actor, value ->> 7 AS new_state {{next_columns}}
    FROM given CROSS JOIN jsonb_array_elements(successes) WITH ORDINALITY AS one (value, place)
    CROSS JOIN LATERAL (
        SELECT FROM actors_tasks WHERE id = value ->> 0 FOR UPDATE SKIP LOCKED
    ) AS task {{with_next_call}}
),
done AS (
    DELETE FROM actors_jobs USING ended
    WHERE task_id = ANY (ARRAY[ended_id]) AND stage = ended_stage
    AND added = ended_added AND number = ended_number AND claim = ended_claim AND plain
    RETURNING ended.*, task_id, added, number, scheduled_for, attempt, started_at, node
),
recorded AS (
    INSERT INTO actors_attempts (
        task_id, added, number, scheduled_for, attempt, started_at, finished_at, node, result,
        outcome, ending
    )
    SELECT task_id, added, number, scheduled_for, attempt, started_at, finished_at, node, result,
        'succeeded', ''
    FROM done
),
updated AS (
    UPDATE actors_tasks SET {AFTER_SUCCESS.format(run="done.")}
    FROM done WHERE id = ANY (ARRAY[done.task_id])
),
best AS MATERIALIZED (
    SELECT job.ctid FROM given, jsonb_array_elements(queues) AS wanted, LATERAL (
        SELECT * FROM (
            SELECT ctid, ranking, due_at, added FROM actors_jobs
            WHERE state = 'ready' AND queue = (wanted.value ->> 0)::bigint
            AND (ranking, due_at, added) >= (?, ?, ?)
            AND (ranking, due_at) <= ((wanted.value ->> 2)::bigint, due_by) AND due_at <= due_by
            ORDER BY ranking, due_at, added LIMIT ? FOR UPDATE SKIP LOCKED
        ) AS ready {{or_next_calls}}
    ) AS job
    WHERE NOT EXISTS (
        SELECT FROM actors_groups WHERE name = wanted.value ->> 1 AND pause IS NOT NULL
    )
    AND (SELECT format FROM actors_meta) = {FORMAT}
    ORDER BY ranking, due_at, added LIMIT ?
),
started AS (
    UPDATE actors_jobs SET state = 'running', attempt = attempt + 1, is_behind = FALSE,
        holder = ?, claim = ?, node = ?, started_at = ?
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM best))
    RETURNING task_id, added, number, scheduled_for, due_at, ranking, queue, attempt, retries,
        keeps_result, plain, headers, parent, actor
),
{{readied}},
summary AS MATERIALIZED (
    SELECT (SELECT json_agg(place)::text FROM done), EXISTS (SELECT FROM readied), (
        SELECT pg_notify('{{channel}}', coalesce(notice, wake_up))::text FROM given
        WHERE notice IS NOT NULL OR wake_up IS NOT NULL AND EXISTS (SELECT FROM readied)
    )
)
SELECT summary.json_agg, summary.exists, claimed.* FROM summary LEFT JOIN (
    SELECT started.*, failures, definition, data, state
    FROM started JOIN actors_tasks ON id = ANY (ARRAY[task_id])
) AS claimed ON TRUE
"""

CHANNEL = "actors"

EXCHANGE = _TEMPLATE.format(
    channel=CHANNEL,
    next_columns="",
    with_next_call="",
    or_next_calls="",
    readied="readied AS (SELECT WHERE FALSE)",
)

# Each rule that changes an actor's queue raises its `last_arrival`. If the locked row still has
# the snapshot's value, the snapshot therefore has the whole queue. The rules get a call whose actor
# has changed, is held or is left with nothing, and one whose successor has limits or a priority.
_WITH_NEXT_CALL = """
    LEFT JOIN LATERAL (
        SELECT next.* FROM actors_jobs AS own, LATERAL (
            SELECT ctid, queue, greatest(due_at, least(due_by, (value -> 4)::bigint)) AS due_at,
                added, state = 'behind' AND limits IS NULL AND ranking = 0 AS is_simple
            FROM actors_jobs WHERE actor_queue = own.actor_queue AND is_behind = TRUE
            AND arrives_at >= own.arrives_at ORDER BY arrives_at, added, number LIMIT 1
        ) AS next
        WHERE own.task_id = value ->> 0 AND own.stage = 0 AND own.claim = (value -> 3)::bigint
        LIMIT 1
    ) AS next ON TRUE
    WHERE value ->> 6 IS NULL OR coalesce(is_simple, value ->> 7 IS NOT NULL) AND EXISTS (
        SELECT FROM actors_tasks WHERE id = value ->> 6 AND holds = 0
        AND last_arrival = (SELECT last_arrival FROM actors_tasks WHERE id = value ->> 6)
        FOR UPDATE SKIP LOCKED
    )"""

EXCHANGE_WITH_CALLS = _TEMPLATE.format(
    channel=CHANNEL,
    next_columns=""", next.ctid AS next_ctid, next.queue AS next_queue,
        next.due_at AS next_due_at, next.added AS next_added""",
    with_next_call=_WITH_NEXT_CALL,
    or_next_calls="""
        UNION ALL SELECT next_ctid, 0, next_due_at, next_added FROM done
        WHERE next_queue = (wanted.value ->> 0)::bigint AND next_due_at <= due_by""",
    readied="""
saved AS (
    UPDATE actors_tasks SET state = new_state
    FROM done WHERE id = ANY (ARRAY[ended_actor]) AND state IS DISTINCT FROM new_state
),
readied AS (
    UPDATE actors_jobs SET state = 'ready', is_behind = FALSE, due_at = greatest(
        due_at, least((SELECT due_by FROM given), (SELECT max(finished_at) FROM done))
    )
    WHERE ctid = ANY (ARRAY(SELECT next_ctid FROM done EXCEPT SELECT ctid FROM best))
    RETURNING 1
)""",
)
"""Like `EXCHANGE`, but also saves each actor's state, and starts or readies its next call."""
