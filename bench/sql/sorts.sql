SELECT hashint4(generate_series(1, 60000))::text ORDER BY 1 OFFSET 60000;
