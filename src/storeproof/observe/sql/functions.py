"""The functions that come with the servers. Any other may write, whatever it is called.

A name stands here only if no supported product has a function of that name that changes a row.
"""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.upper().split())


SYNTAX = _words("""
    select from join on using where and or xor not in exists any all some as by case when then else
    having union intersect except minus values value over filter with distinct between like ilike
    limit offset first next top lateral array row group rollup cube sets partition materialized
    recursive is to for zone escape index key against match apply option of regexp div interval
    char nchar varchar nvarchar varchar2 varying decimal numeric number binary varbinary timestamp
    datetime datetime2 float columns pivot unpivot keep tablesample system bernoulli repeatable
    insert set conflict returning
""")
"""Words that a bracket may follow without their being a function."""

CLOCK = _words("""
    now clock_timestamp statement_timestamp transaction_timestamp timeofday current_timestamp
    current_time localtime localtimestamp sysdate systimestamp curtime utc_timestamp utc_time
    unix_timestamp getdate getutcdate sysdatetime sysutcdatetime sysdatetimeoffset unixepoch uuidv7
    uuid uuid_short
""")
"""Their result shows which of two statements came first."""

PURE = CLOCK | _words("""
    cast try_cast convert try_convert coalesce nullif ifnull isnull nvl nvl2 decode encode if iif
    greatest least field elt find_in_set count count_big min max sum avg stddev stddev_pop
    stddev_samp variance var_pop var_samp bool_and bool_or every bit_and bit_or bit_xor any_value
    array_agg string_agg group_concat listagg grouping mode percentile_cont percentile_disc corr
    row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value
    nth_value abs mod ceil ceiling floor round trunc truncate sign sqrt cbrt power pow exp ln log
    log2 log10 pi sin cos tan cot asin acos atan atan2 degrees radians random rand width_bucket
    lower upper lcase ucase initcap length len datalength char_length character_length octet_length
    bit_length substr substring substring_index mid left right concat concat_ws trim ltrim rtrim
    btrim lpad rpad replace translate overlay stuff reverse repeat space position strpos instr
    locate charindex patindex split_part starts_with strcmp format quote quote_ident quote_literal
    quote_nullable quotename ascii chr unicode hex unhex to_hex md5 sha1 sha2 sha224 sha256 sha384
    sha512 crc32 hashtext hashtextextended convert_from convert_to normalize soundex to_base64
    from_base64 regexp_like regexp_match regexp_matches regexp_replace regexp_substr regexp_instr
    regexp_count regexp_split_to_array regexp_split_to_table extract date time year quarter month
    week day hour minute second microsecond dayofweek dayofmonth dayofyear weekday weekofyear
    yearweek dayname monthname last_day date_trunc datetrunc date_part datepart date_bin date_add
    date_sub adddate subdate addtime subtime dateadd datediff timediff timestampadd timestampdiff
    date_format time_format str_to_date from_unixtime convert_tz timezone age to_char to_date
    to_number to_timestamp to_days time_to_sec sec_to_time make_date make_time make_interval
    make_timestamp make_timestamptz makedate maketime justify_interval isfinite curdate utc_date
    current_date add_months months_between numtodsinterval sys_extract_utc gen_random_uuid uuidv4
    newid sys_guid uuid_to_bin bin_to_uuid unnest generate_series generate_subscripts cardinality
    array_length array_append array_prepend array_cat array_remove array_replace array_position
    array_positions array_lower array_upper array_to_string string_to_array array_to_json
    string_split to_json to_jsonb row_to_json json_agg jsonb_agg json_object_agg jsonb_object_agg
    json_build_object jsonb_build_object json_build_array jsonb_build_array json_array_elements
    jsonb_array_elements json_array_elements_text jsonb_array_elements_text json_array_length
    jsonb_array_length json_each jsonb_each json_each_text jsonb_each_text json_extract_path
    jsonb_extract_path json_extract_path_text jsonb_extract_path_text json_object_keys
    jsonb_object_keys json_typeof jsonb_typeof jsonb_set jsonb_insert jsonb_strip_nulls jsonb_pretty
    jsonb_exists jsonb_path_exists jsonb_path_match jsonb_path_query jsonb_path_query_array
    jsonb_path_query_first json_to_record jsonb_to_record json_to_recordset jsonb_to_recordset
    json_populate_record jsonb_populate_record json_extract json_unquote json_quote json_contains
    json_contains_path json_object json_array json_arrayagg json_objectagg json_length json_keys
    json_type json_valid json_value json_query json_exists json_table json_search json_set
    json_remove json_overlaps json_compact openjson isjson to_tsvector to_tsquery plainto_tsquery
    phraseto_tsquery websearch_to_tsquery ts_rank ts_rank_cd ts_headline setweight int4range
    int8range numrange tsrange tstzrange daterange isempty num_nulls num_nonnulls version database
    schema user current_user current_database current_schema current_schemas current_setting
    pg_backend_pid connection_id last_insert_id scope_identity currval lastval row_count found_rows
    db_name db_id schema_name object_id serverproperty sys_context pg_typeof format_type to_regclass
    to_regtype obj_description col_description shobj_description pg_get_expr pg_get_indexdef
    pg_get_constraintdef pg_get_viewdef pg_get_serial_sequence pg_get_userbyid pg_table_is_visible
    pg_type_is_visible pg_collation_is_visible
""")

SESSION_LOCKS = _words("""
    pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock pg_try_advisory_lock_shared
    get_lock
""")
NO_ROWS = SESSION_LOCKS | _words("""
    pg_advisory_xact_lock pg_advisory_xact_lock_shared pg_try_advisory_xact_lock
    pg_try_advisory_xact_lock_shared pg_advisory_unlock pg_advisory_unlock_shared
    pg_advisory_unlock_all release_lock release_all_locks nextval set_config sleep pg_sleep
""")
"""They have an effect that a rollback may not undo, and change no row."""
