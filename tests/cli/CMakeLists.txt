encke_test(cli
  SOURCES commands/devices_test.cc commands/explain_test.cc commands/tuples_test.cc
          input/flag_values_test.cc input/tuple_text_test.cc output/console_test.cc
  USES encke_cli)
