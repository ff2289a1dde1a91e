CREATE TABLE actors_meta (
    format integer NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE actors_nodes (
    identity text NOT NULL,
    name text NOT NULL,
    started_at bigint NOT NULL,
    last_seen bigint NOT NULL,
    expires_at bigint NOT NULL,
    lacks text NOT NULL
);
CREATE TABLE actors_paused_groups (
    name text NOT NULL
);
CREATE TABLE actors_runs (
    number bigint NOT NULL,
    task_id text NOT NULL COLLATE pg_catalog."C",
    scheduled_for bigint NOT NULL,
    attempt integer NOT NULL,
    started_at bigint NOT NULL,
    finished_at bigint NOT NULL,
    outcome text NOT NULL,
    node text NOT NULL,
    expired integer DEFAULT 0 NOT NULL,
    error text,
    traceback text,
    output text
);
ALTER TABLE actors_runs ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME actors_runs_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE actors_tasks (
    id text NOT NULL COLLATE pg_catalog."C",
    added bigint NOT NULL,
    phase text NOT NULL,
    available_at bigint,
    prunable_at bigint,
    failures integer NOT NULL,
    priority integer NOT NULL,
    task_group text NOT NULL,
    app text,
    code text NOT NULL,
    search text NOT NULL,
    progress text NOT NULL,
    schedule text NOT NULL,
    definition text NOT NULL,
    data text,
    state text
);
INSERT INTO actors_meta VALUES (1, 0);
INSERT INTO actors_nodes VALUES ('7988c080ed2fdf54', 'writer', 1767225600000000, 1767225600000000, 1767225630000000, '[]');
INSERT INTO actors_paused_groups VALUES ('held');
INSERT INTO actors_paused_groups VALUES ('stopped');
INSERT INTO actors_runs OVERRIDING SYSTEM VALUE VALUES (1, 'Declared', 1767225600000000, 1, 1767225600000000, 1767225600000000, 'succeeded', 'writer', 0, NULL, NULL, NULL);
INSERT INTO actors_runs OVERRIDING SYSTEM VALUE VALUES (2, 'state', 1767225600000000, 1, 1767225600000000, 1767225600000000, 'succeeded', 'writer', 0, NULL, NULL, NULL);
INSERT INTO actors_runs OVERRIDING SYSTEM VALUE VALUES (3, 'retrying', 1767225600000000, 1, 1767225600000000, 1767225600000000, 'failed', 'writer', 0, 'Refusal: attempt 1', 'Traceback: Refusal: attempt 1', NULL);
INSERT INTO actors_runs OVERRIDING SYSTEM VALUE VALUES (4, 'failed', 1767225600000000, 1, 1767225600000000, 1767225600000000, 'failed', 'writer', 0, 'Refusal: attempt 1', 'Traceback: Refusal: attempt 1', NULL);
INSERT INTO actors_runs OVERRIDING SYSTEM VALUE VALUES (5, 'default: retrying', 1767225600000000, 1, 1767225600000000, 1767225600000000, 'failed', 'writer', 0, 'Boom: attempt 1', 'Traceback: Boom: attempt 1', NULL);
INSERT INTO actors_runs OVERRIDING SYSTEM VALUE VALUES (6, 'default: done', 1767225600000000, 1, 1767225600000000, 1767225600000000, 'succeeded', 'writer', 0, NULL, NULL, NULL);
INSERT INTO actors_runs OVERRIDING SYSTEM VALUE VALUES (7, 'stopped: retrying', 1767225600000000, 1, 1767225600000000, 1767225600000000, 'failed', 'writer', 0, 'Boom: attempt 1', 'Traceback: Boom: attempt 1', NULL);
INSERT INTO actors_runs OVERRIDING SYSTEM VALUE VALUES (8, 'stopped: done', 1767225600000000, 1, 1767225600000000, 1767225600000000, 'succeeded', 'writer', 0, NULL, NULL, NULL);
INSERT INTO actors_runs OVERRIDING SYSTEM VALUE VALUES (9, 'out of retries', 1767225600000000, 1, 1767225600000000, 1767225600000000, 'failed', 'writer', 0, 'Boom: it broke', 'Traceback: Boom: it broke', NULL);
INSERT INTO actors_tasks VALUES ('once at', 1798371465152629, 'waiting', 1767234600000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'once at
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T02:30:00Z"}', '{"$":"object","value":["Once",{"at":{"$":"datetime","value":"2026-01-01T02:30:00+00:00"},"after":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('once after', 1798371465166267, 'waiting', 1767236400000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'once after
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T03:00:00Z"}', '{"$":"object","value":["Once",{"at":null,"after":{"$":"timedelta","value":[0,10800,0]}}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('on demand', 1798371465179153, 'waiting', 253402300799999999, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'on demand
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z"}', '{"$":"object","value":["OnDemand",{}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('every', 1798371465185344, 'waiting', 1767231000000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'every
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T01:30:00Z"}', '{"$":"object","value":["Every",{"interval":{"$":"timedelta","value":[0,5400,0]},"immediately":false,"spread":false,"start":null,"end":null,"times":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('every, bounded', 1798371465192129, 'waiting', 1767230600000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'every, bounded
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T01:23:20Z"}', '{"$":"object","value":["Every",{"interval":{"$":"timedelta","value":[0,3600,0]},"immediately":false,"spread":false,"start":{"$":"datetime","value":"2026-01-01T01:23:20+00:00"},"end":{"$":"datetime","value":"2026-01-02T01:00:00+00:00"},"times":3}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('every, spread', 1798371465200457, 'waiting', 1770232282400131, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'every, spread
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-02-04T19:11:22.400131Z"}', '{"$":"object","value":["Every",{"interval":{"$":"timedelta","value":[30,0,0]},"immediately":false,"spread":true,"start":null,"end":null,"times":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('daily', 1798371465203718, 'waiting', 1767339015000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'daily
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-02T07:30:15Z"}', '{"$":"object","value":["DailyAt",{"time":{"$":"time","value":"02:30:15"},"tz":{"$":"ZoneInfo","value":"America/New_York"},"start":{"$":"datetime","value":"2026-01-02T00:00:00+00:00"},"end":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('cron', 1798371465210781, 'waiting', 1769794200000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'cron
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-30T17:30:00Z"}', '{"$":"object","value":["Cron",{"expression":"30 2 L * *","tz":{"$":"ZoneInfo","value":"Asia/Tokyo"},"start":null,"end":{"$":"datetime","value":"2029-03-03T09:46:40+00:00"},"dialect":"unix"}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('quartz', 1798371465214362, 'waiting', 1768558500000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'quartz
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-16T10:15:00Z"}', '{"$":"object","value":["Cron",{"expression":"0 15 10 ? * 6#3 2026-2030","tz":{"$":"ZoneInfo","value":"UTC"},"start":null,"end":null,"dialect":"quartz"}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('either', 1798371465220686, 'waiting', 1767243600000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'either
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T05:00:00Z"}', '{"$":"object","value":["AnyOf",{"schedules":{"$":"tuple","value":[{"$":"object","value":["DailyAt",{"time":{"$":"time","value":"12:00:00"},"tz":{"$":"ZoneInfo","value":"Europe/Berlin"},"start":null,"end":null}]},{"$":"object","value":["Every",{"interval":{"$":"timedelta","value":[0,18000,0]},"immediately":false,"spread":false,"start":null,"end":null,"times":null}]}]}}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('holidays', 1798371465224609, 'waiting', 1767351600000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'holidays
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-02T11:00:00Z"}', '{"$":"object","value":["Filtered",{"schedule":{"$":"object","value":["DailyAt",{"time":{"$":"time","value":"12:00:00"},"tz":{"$":"ZoneInfo","value":"Europe/Berlin"},"start":null,"end":null}]},"calendars":{"$":"tuple","value":[{"$":"object","value":["Holidays",{"country":"DE","subdiv":"BY","tz":null}]}]},"inside":false,"tz":{"$":"ZoneInfo","value":"Europe/Berlin"}}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('days of week', 1798371465229453, 'waiting', 1767438000000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'days of week
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-03T11:00:00Z"}', '{"$":"object","value":["Filtered",{"schedule":{"$":"object","value":["DailyAt",{"time":{"$":"time","value":"12:00:00"},"tz":{"$":"ZoneInfo","value":"Europe/Berlin"},"start":null,"end":null}]},"calendars":{"$":"tuple","value":[{"$":"object","value":["DaysOfWeek",{"days":{"$":"tuple","value":["sat","sun"]},"tz":null}]}]},"inside":true,"tz":{"$":"ZoneInfo","value":"Europe/Berlin"}}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('dates', 1798371465237138, 'waiting', 1767438000000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'dates
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-03T11:00:00Z"}', '{"$":"object","value":["Filtered",{"schedule":{"$":"object","value":["DailyAt",{"time":{"$":"time","value":"12:00:00"},"tz":{"$":"ZoneInfo","value":"Europe/Berlin"},"start":null,"end":null}]},"calendars":{"$":"tuple","value":[{"$":"object","value":["Dates",{"dates":{"$":"tuple","value":[{"$":"date","value":"2026-01-01"},{"$":"date","value":"2026-01-02"}]},"tz":{"$":"ZoneInfo","value":"Asia/Tokyo"}}]}]},"inside":false,"tz":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('hours', 1798371465240382, 'waiting', 1767247200000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'hours
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T06:00:00Z"}', '{"$":"object","value":["Filtered",{"schedule":{"$":"object","value":["Every",{"interval":{"$":"timedelta","value":[0,3600,0]},"immediately":false,"spread":false,"start":null,"end":null,"times":null}]},"calendars":{"$":"tuple","value":[{"$":"object","value":["Hours",{"start":{"$":"time","value":"22:00:00"},"end":{"$":"time","value":"06:00:00"},"tz":{"$":"ZoneInfo","value":"UTC"}}]}]},"inside":false,"tz":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('own schedule', 1798371465243424, 'waiting', 1767232800000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'own schedule
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T02:00:00Z"}', '{"$":"object","value":["tests.stores.helpers:Beat",{"seconds":7200}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('own calendar', 1798371465250759, 'waiting', 1772362800000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'own calendar
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-03-01T11:00:00Z"}', '{"$":"object","value":["Filtered",{"schedule":{"$":"object","value":["DailyAt",{"time":{"$":"time","value":"12:00:00"},"tz":{"$":"ZoneInfo","value":"Europe/Berlin"},"start":null,"end":null}]},"calendars":{"$":"tuple","value":[{"$":"object","value":["tests.stores.helpers:Months",{"numbers":{"$":"frozenset","value":[3,9]},"tz":"UTC"}]}]},"inside":true,"tz":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('data', 1798371465258888, 'waiting', 253402300799999999, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'data
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z"}', '{"$":"object","value":["OnDemand",{}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["data","schedule"],"app":null}', '{"json":[null,true,0,-1180591620717411303424,1.0,1e-300,"é😀\u0000\ud800",[],{"a":{"b":[]}}],"tuples":{"$":"tuple","value":[{"$":"tuple","value":[]},{"$":"tuple","value":[1,[2,{"$":"tuple","value":[3]}]]}]},"datetimes":[{"$":"datetime","value":"2026-01-02T03:04:05.000006"},{"$":"datetime","value":"2026-01-02T00:00:00+00:00"},{"$":"datetime","value":"2026-01-02T00:00:00-03:30"},{"$":"datetime","value":["2026-10-25T02:30:00","Europe/Berlin",1]}],"date":{"$":"date","value":"2026-02-28"},"timedelta":{"$":"timedelta","value":[-1,0,1]},"decimal":{"$":"Decimal","value":"1.10"},"uuid":{"$":"UUID","value":"00000000-0000-0000-0000-000000000007"},"bytes":{"$":"bytes","value":"AP8="},"like a tag":{"$":"dict","value":[["$","bytes"],["value","AA=="]]}}', NULL);
INSERT INTO actors_tasks VALUES ('options', 1798371465261828, 'paused', 253402300799999999, NULL, 0, -7, 'reports', NULL, 'tests.stores.formats.sample:plain', 'options
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","holds":["disabled"]}', '{"$":"object","value":["OnDemand",{}]}', '{"code":"tests.stores.formats.sample:plain","options":{"priority":-7,"timeout":1.5,"retry":{"retries":2,"delay":100.0,"factor":3.0,"max_delay":900.0,"jitter":0.0,"on":["tests.stores.formats.sample:Refusal","builtins:OSError"]},"on_give_up":"tests.stores.formats.sample:plain","overlap":"queue","catch_up":"all","max_late":3600.0,"rerun":false,"group":"reports","enabled":false,"fresh":true,"process":true,"description":"Has every option","owner":"Zo\u00eb"},"given":["catch_up","description","enabled","fresh","group","max_late","on_give_up","overlap","owner","priority","process","rerun","retry","schedule","timeout"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('command', 1798371465264841, 'waiting', 253402300799999999, NULL, 0, 0, 'default', NULL, 'command:echo', 'command
command:echo', '{"anchor":"2026-01-01T00:00:00Z"}', '{"$":"object","value":["OnDemand",{}]}', '{"code":{"command":["echo","two words"],"cwd":"reports","env":{"LANG":"C"}},"options":{"rerun":false,"description":"echo ''two words''"},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('state', 1798371465269190, 'waiting', 1767225650000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:keep_values', 'state
tests.stores.formats.sample:keep_values', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T00:00:50Z","numbered":1,"last_run":"2026-01-01T00:00:00Z","last_outcome":"succeeded"}', '{"$":"object","value":["Every",{"interval":{"$":"timedelta","value":[0,50,0]},"immediately":true,"spread":false,"start":null,"end":null,"times":3}]}', '{"code":"tests.stores.formats.sample:keep_values","options":{},"given":["schedule"],"app":null}', NULL, '{"json":[null,true,0,-1180591620717411303424,1.0,1e-300,"é😀\u0000\ud800",[],{"a":{"b":[]}}],"tuples":{"$":"tuple","value":[{"$":"tuple","value":[]},{"$":"tuple","value":[1,[2,{"$":"tuple","value":[3]}]]}]},"datetimes":[{"$":"datetime","value":"2026-01-02T03:04:05.000006"},{"$":"datetime","value":"2026-01-02T00:00:00+00:00"},{"$":"datetime","value":"2026-01-02T00:00:00-03:30"},{"$":"datetime","value":["2026-10-25T02:30:00","Europe/Berlin",1]}],"date":{"$":"date","value":"2026-02-28"},"timedelta":{"$":"timedelta","value":[-1,0,1]},"decimal":{"$":"Decimal","value":"1.10"},"uuid":{"$":"UUID","value":"00000000-0000-0000-0000-000000000007"},"bytes":{"$":"bytes","value":"AP8="},"like a tag":{"$":"dict","value":[["$","bytes"],["value","AA=="]]},"runs":1}');
INSERT INTO actors_tasks VALUES ('retrying', 1798371465272970, 'retrying', 1767225700000000, NULL, 1, 0, 'default', NULL, 'tests.stores.formats.sample:refuse', 'retrying
tests.stores.formats.sample:refuse', '{"anchor":"2026-01-01T00:00:00Z","occurrences":[{"scheduled_for":"2026-01-01T00:00:00Z","number":1,"available_at":"2026-01-01T00:01:40Z","attempt":1,"retries":1}],"numbered":1,"failures":1,"last_run":"2026-01-01T00:00:00Z","last_outcome":"failed"}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.stores.formats.sample:refuse","options":{"retry":{"retries":2,"delay":100.0,"factor":3.0,"max_delay":900.0,"jitter":0.0,"on":["tests.stores.formats.sample:Refusal","builtins:OSError"]}},"given":["retry","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('running', 1798371465287545, 'running', 253402300799999999, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:hang_at_first', 'running
tests.stores.formats.sample:hang_at_first', '{"anchor":"2026-01-01T00:00:00Z","occurrences":[{"scheduled_for":"2026-01-01T00:00:00Z","number":1,"available_at":"2026-01-01T00:00:00Z","attempt":1,"lease":{"holder":"7988c080ed2fdf54","token":18,"node":"writer"},"started_at":"2026-01-01T00:00:00Z"}],"numbered":1}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.stores.formats.sample:hang_at_first","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('failed', 1798371465280343, 'failed', NULL, 1767225600000000, 1, 0, 'default', NULL, 'tests.stores.formats.sample:refuse', 'failed
tests.stores.formats.sample:refuse', '{"anchor":"2026-01-01T00:00:00Z","numbered":1,"failures":1,"last_run":"2026-01-01T00:00:00Z","last_outcome":"failed","gave_up":true,"finished_at":"2026-01-01T00:00:00Z"}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.stores.formats.sample:refuse","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('paused', 1798371465297454, 'paused', 253402300799999999, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'paused
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T00:00:05Z","holds":["paused"]}', '{"$":"object","value":["Once",{"at":null,"after":{"$":"timedelta","value":[0,5,0]}}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('key', 1798371465305138, 'waiting', 253402300799999999, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'key
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z"}', '{"$":"object","value":["OnDemand",{}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["data","schedule"],"app":null}', '{"key":"running@20260101T000000Z.6639bfc5cd779.1"}', NULL);
INSERT INTO actors_tasks VALUES ('in a paused group', 1798371465315471, 'paused', 253402300799999999, NULL, 0, 0, 'held', NULL, 'tests.stores.formats.sample:plain', 'in a paused group
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T00:00:00Z","holds":["group_paused"]}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{"group":"held"},"given":["group","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('Declared', 1798371465146422, 'done', NULL, NULL, 0, 0, 'default', 'default', 'tests.stores.formats.sample:Declared', 'declared
tests.stores.formats.sample:declared', '{"anchor":"2026-01-01T00:00:00Z","numbered":1,"last_run":"2026-01-01T00:00:00Z","last_outcome":"succeeded","finished_at":"2026-01-01T00:00:00Z"}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.stores.formats.sample:Declared","options":{},"given":[],"app":"default"}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('retired', 1798371465146429, 'retired', 253402300799999999, NULL, 0, 0, 'default', 'default', 'tests.stores.formats.sample:plain', 'retired
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T00:00:05Z","holds":["retired"]}', '{"$":"object","value":["Every",{"interval":{"$":"timedelta","value":[0,5,0]},"immediately":false,"spread":false,"start":null,"end":null,"times":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["schedule"],"app":"default"}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('default: running', 1798371465322323, 'running', 253402300799999999, NULL, 0, 0, 'default', NULL, 'tests.stores.upgrade.jobs:cut_off', 'default: running
tests.stores.upgrade.jobs:cut_off', '{"anchor":"2026-01-01T00:00:00Z","occurrences":[{"scheduled_for":"2026-01-01T00:00:00Z","number":1,"available_at":"2026-01-01T00:00:00Z","attempt":1,"lease":{"holder":"7988c080ed2fdf54","token":19,"node":"writer"},"started_at":"2026-01-01T00:00:00Z"}],"numbered":1}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.stores.upgrade.jobs:cut_off","options":{},"given":["group","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('default: later', 1798371465341083, 'waiting', 1767225800000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'default: later
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T00:03:20Z"}', '{"$":"object","value":["Once",{"at":null,"after":{"$":"timedelta","value":[0,200,0]}}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["group","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('default: retrying', 1798371465328935, 'retrying', 1767225700000000, NULL, 1, 0, 'default', NULL, 'tests.scheduler.helpers:work', 'default: retrying
tests.scheduler.helpers:work', '{"anchor":"2026-01-01T00:00:00Z","occurrences":[{"scheduled_for":"2026-01-01T00:00:00Z","number":1,"available_at":"2026-01-01T00:01:40Z","attempt":1,"retries":1}],"numbered":1,"failures":1,"last_run":"2026-01-01T00:00:00Z","last_outcome":"failed"}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.scheduler.helpers:work","options":{"retry":{"retries":1,"delay":100.0,"factor":1.0,"max_delay":100.0,"jitter":0.0,"on":["builtins:Exception"]},"description":"Takes `seconds`, and fails the first `fails` attempts of each occurrence."},"given":["data","group","retry","schedule"],"app":null}', '{"fails":1}', NULL);
INSERT INTO actors_tasks VALUES ('default: repeating', 1798371465348220, 'waiting', 1767225900000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'default: repeating
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T00:05:00Z"}', '{"$":"object","value":["Every",{"interval":{"$":"timedelta","value":[0,300,0]},"immediately":false,"spread":false,"start":null,"end":null,"times":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["group","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('default: done', 1798371465334514, 'done', NULL, 1767225600000000, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'default: done
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","numbered":1,"last_run":"2026-01-01T00:00:00Z","last_outcome":"succeeded","finished_at":"2026-01-01T00:00:00Z"}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["group","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('stopped: done', 1798371465365234, 'done', NULL, 1767225600000000, 0, 0, 'stopped', NULL, 'tests.stores.formats.sample:plain', 'stopped: done
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","holds":["group_paused"],"numbered":1,"last_run":"2026-01-01T00:00:00Z","last_outcome":"succeeded","finished_at":"2026-01-01T00:00:00Z"}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{"group":"stopped"},"given":["group","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('default: asked for', 1798371465356652, 'waiting', 1767225625000000, NULL, 0, 0, 'default', NULL, 'tests.stores.formats.sample:plain', 'default: asked for
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T02:30:00Z","occurrences":[{"scheduled_for":"2026-01-01T00:00:25Z","number":1,"available_at":"2026-01-01T00:00:25Z","manual":true}],"numbered":1}', '{"$":"object","value":["Every",{"interval":{"$":"timedelta","value":[0,9000,0]},"immediately":false,"spread":false,"start":null,"end":null,"times":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{},"given":["group","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('not to rerun', 1798371465396181, 'running', 253402300799999999, NULL, 0, 0, 'default', NULL, 'tests.scheduler.helpers:hang', 'not to rerun
tests.scheduler.helpers:hang', '{"anchor":"2026-01-01T00:00:00Z","occurrences":[{"scheduled_for":"2026-01-01T00:00:00Z","number":1,"available_at":"2026-01-01T00:00:00Z","attempt":1,"lease":{"holder":"7988c080ed2fdf54","token":25,"node":"writer"},"started_at":"2026-01-01T00:00:00Z"}],"numbered":1}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.scheduler.helpers:hang","options":{"rerun":false},"given":["rerun","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('priority 1', 1798371465404765, 'waiting', 1767225630000000, NULL, 0, 1, 'default', NULL, 'tests.stores.formats.sample:plain', 'priority 1
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T00:00:30Z"}', '{"$":"object","value":["Once",{"at":null,"after":{"$":"timedelta","value":[0,30,0]}}]}', '{"code":"tests.stores.formats.sample:plain","options":{"priority":1},"given":["priority","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('priority 2', 1798371465404774, 'waiting', 1767225630000000, NULL, 0, 2, 'default', NULL, 'tests.stores.formats.sample:plain', 'priority 2
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T00:00:30Z"}', '{"$":"object","value":["Once",{"at":null,"after":{"$":"timedelta","value":[0,30,0]}}]}', '{"code":"tests.stores.formats.sample:plain","options":{"priority":2},"given":["priority","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('priority 3', 1798371465404772, 'waiting', 1767225630000000, NULL, 0, 3, 'default', NULL, 'tests.stores.formats.sample:plain', 'priority 3
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T00:00:30Z"}', '{"$":"object","value":["Once",{"at":null,"after":{"$":"timedelta","value":[0,30,0]}}]}', '{"code":"tests.stores.formats.sample:plain","options":{"priority":3},"given":["priority","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('out of retries', 1798371465401390, 'retrying', 1767225640000000, NULL, 1, 0, 'default', NULL, 'tests.scheduler.helpers:fail', 'out of retries
tests.scheduler.helpers:fail', '{"anchor":"2026-01-01T00:00:00Z","occurrences":[{"scheduled_for":"2026-01-01T00:00:00Z","number":1,"available_at":"2026-01-01T00:00:40Z","attempt":1,"retries":1}],"numbered":1,"failures":1,"last_run":"2026-01-01T00:00:00Z","last_outcome":"failed"}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.scheduler.helpers:fail","options":{"retry":{"retries":2,"delay":40.0,"factor":1.0,"max_delay":40.0,"jitter":0.0,"on":["builtins:Exception"]}},"given":["retry","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('paused twice', 1798371465386388, 'paused', 253402300799999999, NULL, 0, 0, 'stopped', NULL, 'tests.stores.formats.sample:plain', 'paused twice
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T00:05:00Z","holds":["group_paused","paused"]}', '{"$":"object","value":["Every",{"interval":{"$":"timedelta","value":[0,300,0]},"immediately":false,"spread":false,"start":null,"end":null,"times":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{"group":"stopped"},"given":["group","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('stopped: asked for', 1798371465379612, 'paused', 1767225625000000, NULL, 0, 0, 'stopped', NULL, 'tests.stores.formats.sample:plain', 'stopped: asked for
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T02:30:00Z","occurrences":[{"scheduled_for":"2026-01-01T00:00:25Z","number":1,"available_at":"2026-01-01T00:00:25Z","manual":true}],"holds":["group_paused"],"numbered":1}', '{"$":"object","value":["Every",{"interval":{"$":"timedelta","value":[0,9000,0]},"immediately":false,"spread":false,"start":null,"end":null,"times":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{"group":"stopped"},"given":["group","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('stopped: later', 1798371465368545, 'paused', 253402300799999999, NULL, 0, 0, 'stopped', NULL, 'tests.stores.formats.sample:plain', 'stopped: later
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T00:03:20Z","holds":["group_paused"]}', '{"$":"object","value":["Once",{"at":null,"after":{"$":"timedelta","value":[0,200,0]}}]}', '{"code":"tests.stores.formats.sample:plain","options":{"group":"stopped"},"given":["group","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('stopped: repeating', 1798371465372418, 'paused', 253402300799999999, NULL, 0, 0, 'stopped', NULL, 'tests.stores.formats.sample:plain', 'stopped: repeating
tests.stores.formats.sample:plain', '{"anchor":"2026-01-01T00:00:00Z","next_at":"2026-01-01T00:05:00Z","holds":["group_paused"]}', '{"$":"object","value":["Every",{"interval":{"$":"timedelta","value":[0,300,0]},"immediately":false,"spread":false,"start":null,"end":null,"times":null}]}', '{"code":"tests.stores.formats.sample:plain","options":{"group":"stopped"},"given":["group","schedule"],"app":null}', NULL, NULL);
INSERT INTO actors_tasks VALUES ('stopped: retrying', 1798371465362488, 'paused', 253402300799999999, NULL, 1, 0, 'stopped', NULL, 'tests.scheduler.helpers:work', 'stopped: retrying
tests.scheduler.helpers:work', '{"anchor":"2026-01-01T00:00:00Z","occurrences":[{"scheduled_for":"2026-01-01T00:00:00Z","number":1,"available_at":"2026-01-01T00:01:40Z","attempt":1,"retries":1}],"holds":["group_paused"],"numbered":1,"failures":1,"last_run":"2026-01-01T00:00:00Z","last_outcome":"failed"}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.scheduler.helpers:work","options":{"retry":{"retries":1,"delay":100.0,"factor":1.0,"max_delay":100.0,"jitter":0.0,"on":["builtins:Exception"]},"group":"stopped","description":"Takes `seconds`, and fails the first `fails` attempts of each occurrence."},"given":["data","group","retry","schedule"],"app":null}', '{"fails":1}', NULL);
INSERT INTO actors_tasks VALUES ('stopped: running', 1798371465359489, 'running', 253402300799999999, NULL, 0, 0, 'stopped', NULL, 'tests.stores.upgrade.jobs:cut_off', 'stopped: running
tests.stores.upgrade.jobs:cut_off', '{"anchor":"2026-01-01T00:00:00Z","occurrences":[{"scheduled_for":"2026-01-01T00:00:00Z","number":1,"available_at":"2026-01-01T00:00:00Z","attempt":1,"lease":{"holder":"7988c080ed2fdf54","token":22,"node":"writer"},"started_at":"2026-01-01T00:00:00Z"}],"holds":["group_paused"],"numbered":1}', '{"$":"object","value":["Once",{"at":null,"after":null}]}', '{"code":"tests.stores.upgrade.jobs:cut_off","options":{"group":"stopped"},"given":["group","schedule"],"app":null}', NULL, NULL);
SELECT pg_catalog.setval('actors_runs_number_seq', 9, true);
ALTER TABLE ONLY actors_nodes
    ADD CONSTRAINT actors_nodes_pkey PRIMARY KEY (identity);
ALTER TABLE ONLY actors_paused_groups
    ADD CONSTRAINT actors_paused_groups_pkey PRIMARY KEY (name);
ALTER TABLE ONLY actors_runs
    ADD CONSTRAINT actors_runs_pkey PRIMARY KEY (number);
ALTER TABLE ONLY actors_tasks
    ADD CONSTRAINT actors_tasks_pkey PRIMARY KEY (id);
CREATE INDEX actors_runs_by_outcome ON actors_runs USING btree (outcome, number);
CREATE INDEX actors_runs_by_task ON actors_runs USING btree (task_id, number);
CREATE INDEX actors_runs_by_time ON actors_runs USING btree (finished_at, outcome) WHERE (expired = 0);
CREATE INDEX actors_tasks_by_app ON actors_tasks USING btree (app) WHERE (app IS NOT NULL);
CREATE INDEX actors_tasks_by_group ON actors_tasks USING btree (task_group, id);
CREATE INDEX actors_tasks_by_phase ON actors_tasks USING btree (phase, id);
CREATE INDEX actors_tasks_by_rank ON actors_tasks USING btree (priority DESC, available_at, added) WHERE (available_at < '253402300799999999'::bigint);
CREATE INDEX actors_tasks_by_time ON actors_tasks USING btree (available_at) WHERE (available_at IS NOT NULL);
CREATE INDEX actors_tasks_failing ON actors_tasks USING btree (id) WHERE (failures > 0);
CREATE INDEX actors_tasks_to_prune ON actors_tasks USING btree (prunable_at) WHERE (prunable_at IS NOT NULL);
