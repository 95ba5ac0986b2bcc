encke_test(proto SOURCES assignment_test.cc USES encke_schema)
